name: pulumi-kubeadm-lab
description: Three control planes and two workers on the lab's hosts. Run it with npm start.
runtime: nodejs
main: examples/lab/index.ts
