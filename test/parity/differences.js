// The deliberate differences, under the names that docs/kubeadm-differences.md gives them.
// Each edits kubeadm's output into what the library must write. Its second parameter holds the configuration's documents.
const findContainer = (files, name) =>
  files[`manifests/${name}.yaml`]?.spec.containers.find((entry) => entry.name === name);
const listMainContainers = (files) =>
  ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"].flatMap(
    (name) => findContainer(files, name) ?? [],
  );

function addFlags(files, name, flags) {
  const { command } = findContainer(files, name);
  for (const [flag, value] of Object.entries(flags))
    if (!command.some((arg) => arg.startsWith(`--${flag}=`))) command.push(`--${flag}=${value}`);
}

const DIFFERENCES = {
  "Secrets are encrypted"(files) {
    addFlags(files, "kube-apiserver", { "encryption-provider-config": "/etc/kubernetes/pki/encryption.yaml" });
    files["pki/encryption.yaml"] = { mode: "600" };
  },
  "Profiling is off"(files) {
    for (const name of ["kube-apiserver", "kube-controller-manager", "kube-scheduler"])
      addFlags(files, name, { profiling: "false" });
  },
  "Controllers start sooner"(files) {
    addFlags(files, "kube-controller-manager", { "kube-api-burst": "300" });
  },
  "Kubelets are verified"(files) {
    addFlags(files, "kube-apiserver", { "kubelet-certificate-authority": "/etc/kubernetes/pki/ca.crt" });
  },
  "The API server stops gently"(files, { cluster }) {
    addFlags(files, "kube-apiserver", {
      "shutdown-delay-duration": cluster.controlPlaneEndpoint ? "15s" : "2s",
      "shutdown-send-retry-after": "true",
      "shutdown-watch-termination-grace-period": "1s",
    });
  },
  "NodeRestriction stays on"(files) {
    const server = findContainer(files, "kube-apiserver");
    server.command = server.command.map((arg) =>
      /^--enable-admission-plugins=(?!.*NodeRestriction)/.test(arg) ? `${arg},NodeRestriction` : arg,
    );
  },
  "There is always a pod subnet"(files, { cluster }) {
    if (cluster.networking?.podSubnet) return;
    addFlags(files, "kube-controller-manager", {
      "allocate-node-cidrs": "true",
      "cluster-cidr": "10.244.0.0/16",
      "service-cluster-ip-range": "10.96.0.0/12",
    });
  },
  "The kubelet client keeps its group"(files, { cluster }) {
    const certificate = files["pki/apiserver-kubelet-client.crt"];
    if (/^v?1\.3[56]\./.test(cluster.kubernetesVersion))
      certificate.subject = `O=kubeadm:cluster-admins\n${certificate.subject}`;
  },
  "Text arrives as written"(files) {
    for (const container of listMainContainers(files))
      container.command = container.command.map((arg) => arg.replaceAll("$(", () => "$$("));
  },
  "The pull policy reaches the pods"(files, { init }) {
    for (const container of listMainContainers(files))
      container.imagePullPolicy = init.nodeRegistration.imagePullPolicy ?? container.imagePullPolicy;
  },
  "etcd is newer"(files, { cluster }) {
    const etcd = findContainer(files, "etcd");
    if (!etcd || cluster.etcd?.local?.imageTag) return;
    const tags = { 5: "3.5.33-0", 6: "3.6.14-0", 7: "3.7.1-0" };
    etcd.image = etcd.image.replace(/3\.(\d+)\.\d+-0$/, (_, minor) => tags[minor]);
  },
  "etcd's flags follow its tag"(files) {
    const etcd = findContainer(files, "etcd");
    if (!etcd?.image.includes(":3.5.")) return;
    etcd.command = etcd.command.map((arg) =>
      arg
        .replace("--feature-gates=InitialCorruptCheck=", "--experimental-initial-corrupt-check=")
        .replace("--watch-progress-", "--experimental-watch-progress-"),
    );
  },
  "Each node balances for itself"(files, { cluster }, actualFiles) {
    if (cluster.controlPlaneEndpoint) return;
    files["pki/apiserver.crt"].names = [...files["pki/apiserver.crt"].names, "IP Address:127.0.0.1"].sort();
    // kubeadm has nothing to compare these with.
    for (const path of ["manifests/haproxy.yaml", "haproxy/haproxy.cfg"]) files[path] = actualFiles[path];
  },
  "Kubeconfigs name the local server"(files) {
    const [{ cluster: local }] = files["scheduler.conf"].clusters;
    for (const name of ["admin", "super-admin", "kubelet"])
      files[`${name}.conf`].clusters[0].cluster.server = local.server;
  },
  "kubelet.conf embeds nothing"(files) {
    const { clusters, users } = files["kubelet.conf"];
    const pem = "/var/lib/kubelet/pki/kubelet-client-current.pem";
    users[0].user = { "client-certificate": pem, "client-key": pem };
    clusters[0].cluster = { server: clusters[0].cluster.server, "certificate-authority": "/etc/kubernetes/pki/ca.crt" };
  },
  "Only root reads certificates"(files) {
    for (const [path, file] of Object.entries(files)) if (path.startsWith("pki/")) file.mode = "600";
  },
  "Probes follow the port"(files) {
    const manager = findContainer(files, "kube-controller-manager");
    const port = Number(manager.command.find((arg) => arg.startsWith("--secure-port="))?.split("=")[1] ?? 10257);
    if (manager.ports) manager.ports[0].containerPort = port;
    else for (const probe of [manager.livenessProbe, manager.startupProbe]) probe.httpGet.port = port;
  },
  "Mounts and variables are sorted"(files) {
    const compareByName = (a, b) => (a.name < b.name ? -1 : 1);
    findContainer(files, "etcd")?.volumeMounts.sort(compareByName);
    for (const container of listMainContainers(files)) container.env?.sort(compareByName);
  },
  "Flags keep their order"(files, _, actualFiles) {
    for (const container of listMainContainers(files)) {
      const order = findContainer(actualFiles, container.name).command;
      container.command.sort((a, b) => order.indexOf(a) - order.indexOf(b));
    }
  },
};

export { DIFFERENCES };
