// Checks which kubelet serving certificate requests the library's approver grants.
import assert from "node:assert/strict";
import { getAddress, runOnHost, waitUntil } from "./lab.js";

const CURL_AS_NODE =
  "curl -fsS --cacert /etc/kubernetes/pki/ca.crt --cert /var/lib/kubelet/pki/kubelet-client-current.pem";
const FOREIGN_ADDRESSES = [
  { type: "ExternalIP", address: "10.96.0.10" },
  { type: "ExternalDNS", address: "kube-dns.kube-system" },
  { type: "ExternalDNS", address: "outside.example.com" },
];

function sendAsNode(node, method, path, body) {
  const contentType = method === "PATCH" ? "application/merge-patch+json" : "application/json";
  const command = `${CURL_AS_NODE} -X ${method} -H 'Content-Type: ${contentType}' -d @- https://127.0.0.1:7443${path}`;
  return runOnHost(node, command, JSON.stringify(body));
}

async function requestCertificate(node, name, subjectAltNames) {
  const pem = await runOnHost(
    node,
    `openssl req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout /tmp/request.key \
      -subj /O=system:nodes/CN=system:node:${node} -addext subjectAltName=${subjectAltNames.join(",")}`,
  );
  await sendAsNode(node, "POST", "/apis/certificates.k8s.io/v1/certificatesigningrequests", {
    metadata: { name },
    spec: {
      request: btoa(pem),
      signerName: "kubernetes.io/kubelet-serving",
      usages: ["digital signature", "server auth"],
    },
  });
}

/** Asserts that `node` gets certificates for its own names, and none for names that it only lists in its Node. */
export async function assertApproverChecksNames(stack, node) {
  const isApproved = async (name) =>
    !!(await stack.get("csr", name)).status.conditions?.some(({ type }) => type === "Approved");
  const { addresses } = (await stack.get("node", node)).status;
  // A running kubelet would put its own addresses back.
  await runOnHost(node, "systemctl stop kubelet");
  await sendAsNode(node, "PATCH", `/api/v1/nodes/${node}/status`, {
    status: { addresses: [...addresses, ...FOREIGN_ADDRESSES] },
  });
  for (const { type, address } of FOREIGN_ADDRESSES)
    await requestCertificate(node, address, [`DNS:${node}`, `${type === "ExternalIP" ? "IP" : "DNS"}:${address}`]);
  await requestCertificate(node, "one-name", [`DNS:${node}`]);
  // Requests are reviewed in order, so the approval of the last shows that the others were reviewed.
  await requestCertificate(node, "own-names", [`DNS:${node}`, `IP:${getAddress(node)}`]);
  await waitUntil(async () => assert.ok(await isApproved("own-names")), 30);
  const approvedNames = [];
  for (const name of [...FOREIGN_ADDRESSES.map(({ address }) => address), "one-name"])
    if (await isApproved(name)) approvedNames.push(name);
  await sendAsNode(node, "PATCH", `/api/v1/nodes/${node}/status`, { status: { addresses } });
  await runOnHost(node, "systemctl start kubelet");
  assert.deepEqual(approvedNames, ["one-name"]);
}
