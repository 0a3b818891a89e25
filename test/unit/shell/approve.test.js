import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer as createTcpServer } from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import { createServer } from "node:tls";
import { generateCa, generatePrivateKey, issueCertificate } from "../../../lib/pki/certificates.ts";
import { isInSubnet } from "../../../lib/util/network.ts";
import { createTestDirectory, runScript, writeFiles } from "./run-script.js";

const ca = await generateCa("kubernetes", "ECDSA-P256", 3600);
const key = await generatePrivateKey("ECDSA-P256");
const issueServingCertificate = (identity) => issueCertificate({ usages: ["server"], ...identity }, key, ca, 3600);
const issueKubeletCertificate = (node) =>
  issueServingCertificate({ commonName: `system:node:${node}`, organization: "system:nodes" });
const API_CERTIFICATE = issueServingCertificate({
  commonName: "kube-apiserver",
  subjectAltNames: ["kubernetes", "api.example.com", "cp1", "192.0.2.11", "192.0.2.100", "2001:db8::100"],
});
const NO_CERTIFICATE_ALERT =
  "error:0A000438:SSL routines:ssl3_read_bytes:tlsv1 alert internal error:SSL alert number 80";
const APPROVAL = '{"metadata":{"uid":"reviewed-uid"}}';

/** `extensions` are lines of an OpenSSL configuration file. */
function generateRequest(subject, extensions) {
  const directory = createTestDirectory();
  const config = `[req]\ndistinguished_name=dn\n${extensions && "req_extensions=ext"}\n[dn]\n[ext]\n${extensions}\n`;
  writeFiles(directory, { key, config });
  return execFileSync("openssl", ["req", "-new", "-key", "key", "-config", "config", "-subj", subject], {
    cwd: directory,
    encoding: "utf8",
  });
}

/** Encodes like the `urlquery` function of Go templates. */
const encodeField = (value) => encodeURIComponent(value).replaceAll("%20", "+");
const encodeList = (values) => `,${values.map((value) => `${encodeField(value)},`).join("")}`;

/** Replaces everything that reaches the network. */
const FAKE_COMMANDS = `
  run_kubectl() {
    echo "$1 $2 $3" >>kubectl-calls
    if [[ $1 == get ]]; then cat inventory; else cat >approval && [[ -z \${HAS_CONFLICT:-} ]]; fi
  }
  connect_to_kubelet() { cat "handshakes/$1"; } 2>/dev/null
  resolve_name() { cat "dns/$1"; } 2>/dev/null
  sleep() { :; }
  RETRY_DELAYS_SECONDS=()
`;

/** Runs the approver on one request. By default, the Node reports every requested name and a kubelet answers on each. */
async function runApprover({
  node = "w1",
  names = [`DNS:${node}`],
  reportedNames = names.map((name) => name.slice(name.indexOf(":") + 1)),
  extensions = `subjectAltName=${names.join()}`,
  subject = `/O=system:nodes/CN=system:node:${node}`,
  transformRequest = (pem) => pem,
  csrName = "csr-1",
  signer = "kubernetes.io/kubelet-serving",
  username = `system:node:${node}`,
  groups = ["system:nodes", "system:authenticated"],
  usages = ["digital signature", "server auth"],
  inventory = [],
  files = {},
  environment = {},
  setup = "",
  command = 'process_batch "$CSR_LINE"',
}) {
  const directory = createTestDirectory();
  const inventoryLines = [
    `node ${node} ${reportedNames.map(encodeField).join("+")}`,
    "node w2 192.0.2.22+w2.example.com+",
    "namespace kube-system",
    ...inventory,
  ];
  writeFiles(directory, {
    inventory: `${inventoryLines.join("\n")}\n`,
    "pki/apiserver.crt": API_CERTIFICATE,
    ...Object.fromEntries(reportedNames.map((name) => [`handshakes/${name}`, NO_CERTIFICATE_ALERT])),
    ...files,
  });
  const request = btoa(transformRequest(generateRequest(subject, extensions)));
  const fields = [...[csrName, signer, username].map(encodeField), encodeList(groups), encodeList(usages)];
  const { exitCode, stdout, stderr } = await runScript("approve", `${FAKE_COMMANDS}\n${setup}\n${command}`, {
    directory,
    environment: {
      NODE_NAME: "cp1",
      SERVICE_SUBNET: "10.96.0.0/12,fd00:96::/108",
      POD_SUBNET: "10.244.0.0/16,fd00:244::/56",
      DNS_DOMAIN: "cluster.local",
      CSR_LINE: [...fields, request, APPROVAL].join(" "),
      ...environment,
    },
  });
  assert.equal(exitCode, 0, stderr);
  const readOutput = (name) => existsSync(join(directory, name)) && readFileSync(join(directory, name), "utf8").trim();
  return { log: stdout, approval: readOutput("approval"), kubectlCalls: readOutput("kubectl-calls").split("\n") };
}

const APPROVED_CASES = {
  "exactly one name": {},
  "exactly one address": { names: ["IP:192.0.2.21"] },
  "the usages of an RSA key": { usages: ["key encipherment", "digital signature", "server auth"] },
  "declared names, with no probe and before the Node reports them": {
    names: ["DNS:w1", "IP:192.0.2.21", "IP:2001:db8::21"],
    reportedNames: [],
    inventory: ["declared w1 w1+192.0.2.21+2001%3Adb8%3A%3A21"],
  },
  "a declared address that another node also reports": {
    names: ["IP:192.0.2.22"],
    inventory: ["declared w1 w1+192.0.2.22"],
  },
  "an IPv6 address in another notation": {
    names: ["IP:2001:db8::21"],
    reportedNames: ["2001:0DB8::0021"],
    files: { "handshakes/2001:db8:0:0:0:0:0:21": NO_CERTIFICATE_ALERT },
  },
  "an address that presents the node's previous certificate": {
    names: ["IP:192.0.2.21"],
    files: { "handshakes/192.0.2.21": issueKubeletCertificate("w1") },
  },
  "a cloud node's external address and DNS name": {
    names: ["DNS:w1", "DNS:vm-1.cloud.example", "IP:192.0.2.21", "IP:203.0.113.21"],
    files: { "dns/vm-1.cloud.example": "192.0.2.21\n203.0.113.21\n" },
  },
  "the names that this control plane shares with its API server": { node: "cp1", names: ["DNS:cp1", "IP:192.0.2.11"] },
};

for (const [description, options] of Object.entries(APPROVED_CASES)) {
  test(`approves a request with ${description}`, async () => {
    const { log, approval } = await runApprover(options);
    assert.match(log, /^approved csr-1 for /);
    assert.equal(approval, APPROVAL);
  });
}

const createAddressCase = (address, reason) => [{ names: ["DNS:w1", `IP:${address}`] }, reason];
const createNodeNameCase = (node, reason) => [{ node }, reason];
const createDnsSanCase = (name, reason) => [
  { extensions: `subjectAltName=@names\n[names]\nDNS.1=${name}`, reportedNames: ["w1"] },
  reason,
];
const DENIED_CASES = {
  "a request name that is not a plain path segment": [{ csrName: "csr-1?x= y" }, /name has unsupported characters/],
  "another signer": [{ signer: "kubernetes.io/kube-apiserver-client" }, /the signer is not/],
  "a requester that is not a node": [{ username: "system:bootstrap:abcdef" }, /system:bootstrap:abcdef is not a node/],
  "a requester outside system:nodes": [{ groups: ["system:authenticated"] }, /is not a node/],
  "client usage": [{ usages: ["digital signature", "server auth", "client auth"] }, /the usages are not/],
  "no server usage": [{ usages: ["digital signature"] }, /the usages are not/],
  "two PEM blocks": [{ transformRequest: (pem) => pem + pem }, /not a single PEM block/],
  "another node's subject": [{ subject: "/O=system:nodes/CN=system:node:w2" }, /the subject is not/],
  "a second organization": [{ subject: "/O=system:masters/O=system:nodes/CN=system:node:w1" }, /the subject is not/],
  "no name": [{ extensions: "" }, /no subject alternative name/],
  "another extension": [{ extensions: "subjectAltName=DNS:w1\nbasicConstraints=CA:TRUE" }, /extensions are not/],
  "a line break in a name": createDnsSanCase("w1\\nexample.com", /extensions are not/),
  "a list separator in a name": createDnsSanCase("w1, DNS:w1", /extensions are not/),
  "an email address": [{ names: ["DNS:w1", "email:a@example.com"] }, /only DNS names and IP addresses/],
  "a wildcard": createDnsSanCase("*.example.com", /not a valid DNS name/),
  "an address as a DNS name": createDnsSanCase("10.96.0.10", /not a valid DNS name/),
  "a name that the Node does not report": [{ names: ["IP:192.0.2.21"], reportedNames: [] }, /not among the addresses/],
  "the cluster DNS address": createAddressCase("10.96.0.10", /service subnet or the pod subnet/),
  "an IPv6 pod address": createAddressCase("fd00:244:0:ff::1", /service subnet or the pod subnet/),
  "a loopback address": createAddressCase("127.0.0.2", /loopback, link-local or reserved/),
  "a link-local address": createAddressCase("fe80::1", /loopback, link-local or reserved/),
  "an IPv4-mapped address": createAddressCase("::ffff:10.96.0.10", /loopback, link-local or reserved/),
  "the API's address": createAddressCase("2001:db8::100", /is a name of the Kubernetes API/),
  "another node's address": createAddressCase("192.0.2.22", /also belongs to node w2/),
  "another node's name": [{ names: ["DNS:w2"] }, /also belongs to node w2/],
  "an address declared for another node": [
    { names: ["IP:192.0.2.23"], inventory: ["declared w3 w3+192.0.2.23"] },
    /also belongs to node w3/,
  ],
  "an address that presents another certificate": [
    { names: ["IP:192.0.2.21"], files: { "handshakes/192.0.2.21": issueKubeletCertificate("w3") } },
    /presents a certificate that is not w1's/,
  ],
  "a node named localhost": createNodeNameCase("localhost", /is a loopback name/),
  "a node named like a Service": createNodeNameCase("kube-dns.kube-system", /form of a Service name/),
  "a node name that ends in svc": createNodeNameCase("web.shop.svc", /form of a Service name/),
  "a node name in the cluster domain": createNodeNameCase("w1.cluster.local", /in the cluster domain/),
  "a node named like the API": createNodeNameCase("api.example.com", /is a name of the Kubernetes API/),
  "an outside domain": [
    { names: ["DNS:www.example.org", "IP:192.0.2.21"], files: { "dns/www.example.org": "192.0.2.21\n198.51.100.1\n" } },
    /www.example.org resolves to an unproven address: 198.51.100.1 is not among/,
  ],
};
const UNDECIDED_CASES = {
  "no kubelet answers": [{ names: ["IP:192.0.2.21"], files: { "handshakes/192.0.2.21": "" } }, /no kubelet answers/],
  "a name does not resolve": [{ names: ["DNS:www.example.org"] }, /could not resolve www.example.org/],
  "the API call fails": [{ setup: "rm inventory" }, /could not list the Nodes/],
  "the Node does not exist": [{ files: { inventory: "node w2 w2\n" } }, /Node w1 does not exist/],
  "the API server's certificate is unreadable": [{ setup: "rm pki/apiserver.crt" }, /could not read the names/],
  "the subnets are not configured": [{ environment: { POD_SUBNET: "" } }, /services.env lacks/],
  "openssl fails": [{ setup: "openssl() { return 1; }" }, /openssl could not parse/],
};

for (const [titlePrefix, logPattern, cases] of [
  ["denies", /^not approving csr-1\S*: /, DENIED_CASES],
  ["does not approve while", /^cannot decide on csr-1 yet: /, UNDECIDED_CASES],
]) {
  for (const [description, [options, reasonPattern]] of Object.entries(cases)) {
    test(`${titlePrefix} ${description}`, async () => {
      const { log, approval } = await runApprover(options);
      assert.match(log, logPattern);
      assert.match(log, reasonPattern);
      assert.equal(approval, false);
    });
  }
}

test("retries a request within the pass when its kubelet starts to answer", async () => {
  const { log } = await runApprover({
    names: ["IP:192.0.2.21"],
    setup: "RETRY_DELAYS_SECONDS=(1 2); mv handshakes later; sleep() { mv later handshakes; }",
  });
  assert.match(log, /^cannot decide on csr-1 yet: no kubelet answers.*\napproved csr-1 for 192.0.2.21\n$/);
});

test("starts kubectl only twice for a request that another control plane approves first", async () => {
  const { log, kubectlCalls } = await runApprover({
    environment: { HAS_CONFLICT: "yes" },
    setup: "RETRY_DELAYS_SECONDS=(1 2)",
  });
  assert.match(log, /^did not update csr-1/);
  assert.equal(kubectlCalls.length, 2);
  assert.match(kubectlCalls[1], /^replace --raw \S+\/certificatesigningrequests\/csr-1\/approval$/);
});

test("reviews requests that arrive together against one inventory", async () => {
  const { log, kubectlCalls } = await runApprover({
    command: 'printf "%s\\n" "$CSR_LINE" "${CSR_LINE/csr-1/csr-2}" >lines; dispatch_csrs <lines; wait',
  });
  assert.equal(log, "approved csr-1 for w1\napproved csr-2 for w1\n");
  assert.equal(kubectlCalls.filter((call) => call.startsWith("get")).length, 1);
});

test("the probe tells the node's certificate from another and from a closed port", async () => {
  const server = createServer({ key, cert: issueKubeletCertificate("w1") }, (socket) => socket.end());
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address();
  const probeKubelet = async (node) =>
    (await runScript("approve", `KUBELET_PORT=${port} PROBE_TIMEOUT_SECONDS=30; probe_kubelet ${node} 127.0.0.1`))
      .stdout;
  const results = [await probeKubelet("w1"), await probeKubelet("w2")];
  await once(server.close(), "close");
  results.push(await probeKubelet("w1"));
  assert.deepEqual(results, ["own-certificate\n", "other-certificate\n", "no-answer\n"]);
});

test("the probe recognizes the alert of a kubelet that has no certificate", async () => {
  const internalErrorAlert = Buffer.from([0x15, 0x03, 0x03, 0x00, 0x02, 0x02, 0x50]);
  await using server = createTcpServer((socket) => socket.once("data", () => socket.end(internalErrorAlert)));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const command = `KUBELET_PORT=${server.address().port} PROBE_TIMEOUT_SECONDS=30; probe_kubelet w1 127.0.0.1`;
  assert.equal((await runScript("approve", command)).stdout, "no-certificate\n");
});

test("is_in_subnets agrees with isInSubnet at subnet boundaries", async () => {
  const subnets = ["10.96.0.0/12", "10.96.0.9/31", "0.0.0.0/0", "fd00:96::/108", "fd00::/9", "::1/128"];
  const addresses = [
    ...["10.95.255.255", "10.96.0.8", "10.96.0.10", "10.111.255.255", "10.112.0.0"],
    ...["fd00:96::f:ffff", "fd00:96::10:0", "fd7f::", "fd80::", "::1", "::", "1:2:3:4:5:6:7::"],
  ];
  const { stdout } = await runScript(
    "addresses",
    `for address in ${addresses.join(" ")}; do for subnet in ${subnets.join(" ")}; do
      normalize_ip_address "$address" && if is_in_subnets "$REPLY" "$subnet"; then echo true; else echo false; fi
    done; done`,
  );
  const expected = addresses.flatMap((address) => subnets.map((subnet) => String(isInSubnet(address, subnet))));
  assert.deepEqual(stdout.trim().split("\n"), expected);
});
