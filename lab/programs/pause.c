// Holds a pod's namespaces open. kubeadm's upgrade check runs `pause -v` and expects it to exit.
#include <signal.h>
#include <unistd.h>

int main(int argc, char **argv) {
  if (argc > 1) return 0;
  signal(SIGTERM, _exit);
  signal(SIGCHLD, SIG_IGN);
  for (;;) pause();
}
