import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { createHostFile } from "../../../lib/config/node.ts";
import { getManifestPath } from "../../../lib/config/paths.ts";
import {
  formatOpensslSans,
  generateCa,
  generatePrivateKey,
  getExpiry,
  isDueForRenewal,
  issueCertificate,
  parseCertificate,
  splitCertificates,
} from "../../../lib/pki/certificates.ts";
import { parseKubeconfigCredentials, renderKubeconfig } from "../../../lib/pki/kubeconfig.ts";
import { findReissueReason } from "../../../lib/pki/leaf-certificates.ts";
import { validateMemberRestart } from "../../../lib/policy/quorum.ts";
import { addDependentRestarts } from "../../../lib/policy/restarts.ts";
import { createTestDirectory, runScript, writeFiles } from "./run-script.js";

const DAY_SECONDS = 86_400;
const POLICY = { algorithm: "ECDSA-P256", lifetimeSeconds: 90 * DAY_SECONDS };
const WINDOW_SECONDS = 3600;
/** The start of the window of the first of three hosts. */
const WINDOW_START = Math.floor(Date.now() / 1000 / (3 * WINDOW_SECONDS)) * 3 * WINDOW_SECONDS;
const OUTSIDE_WINDOW = WINDOW_START + WINDOW_SECONDS;
const ca = await generateCa("kubernetes", POLICY.algorithm, 10 * POLICY.lifetimeSeconds);
const key = await generatePrivateKey(POLICY.algorithm);

const ETCD_LEAF = {
  path: "pki/server.crt",
  commonName: "cp1",
  subjectAltNames: ["cp1", "192.0.2.11", "::1"],
  usages: ["server", "client"],
  restartTargets: ["etcd"],
};
const API_LEAF = {
  path: "pki/apiserver.crt",
  commonName: "kube-apiserver",
  usages: ["server"],
  restartTargets: ["kube-apiserver"],
};
const ADMIN_LEAF = {
  path: "admin.conf",
  commonName: "kubernetes-admin",
  organization: "kubeadm:cluster-admins",
  usages: ["client"],
  restartTargets: [],
};

const issueExpiringCertificate = (identity, expiryTime) =>
  issueCertificate(identity, key, ca, POLICY.lifetimeSeconds, (expiryTime - POLICY.lifetimeSeconds) * 1000);

/** The output formats are those of etcdctl 3.5 and 3.6. The local member's ID is above 2^63. */
const FAKE_COMMANDS = `
  run_etcdctl() {
    local endpoint=$2 command="\${*:7}"
    echo "$command" >>"$ROOT/events"
    [[ -z $FAILING_COMMAND || $command != "$FAILING_COMMAND"* ]] || return 1
    case $command in
      get*) [[ " $UNHEALTHY " != *" $endpoint "* ]] ;;
      'alarm list') echo "$ALARMS" ;;
      'lease grant'*) echo 'lease 694d granted with TTL(600s)' ;;
      txn) cat >"$ROOT/transaction" && echo "$TRANSACTION_RESULT" ;;
      'endpoint status'*) printf '"ClusterID" : 1\\n"MemberID" : 17293822569102704641\\n"Leader" : %s\\n' "$LEADER_ID" ;;
      'member list') echo "$MEMBERS" ;;
    esac
  }
  is_url_healthy() { [[ " $UNHEALTHY " != *" $1 "* ]]; }
  get_current_time() { echo "$NOW"; }
  sync() { :; }
  run_staged_changes() {
    echo apply >>"$ROOT/events"
    [[ -z $SHOULD_FAIL ]] || exit_with_error 'The change was rolled back'
  }
`;
const LOCAL_MEMBER = "https://localhost:2379";
const formatMember = (id, name, isLearner = false) => `${id}, started, ${name}, peer-${name}, ${name}, ${isLearner}`;
const MEMBERS = [formatMember("f000000000000001", "cp1"), formatMember("b2", "cp2"), formatMember("c3", "cp3")];

/** Creates a control plane whose `leaves` each expire `remainingSeconds` after WINDOW_START. */
function createHost({ leaves = [ETCD_LEAF], remainingSeconds = 10 * DAY_SECONDS, hasEtcd = true } = {}) {
  const directory = createTestDirectory();
  const lines = leaves.map((leaf) => {
    const cert = issueExpiringCertificate(leaf, WINDOW_START + (leaf.remainingSeconds ?? remainingSeconds));
    const fields = { clusterName: "test", server: "https://cp1:6443", ca: ca.cert, user: "admin" };
    writeFiles(
      directory,
      leaf.path.endsWith(".conf")
        ? { [leaf.path]: renderKubeconfig({ ...fields, credentials: { cert, key } }) }
        : { [leaf.path]: cert + ca.cert, [leaf.path.replace(".crt", ".key")]: key },
    );
    const usages = leaf.usages.map((usage) => `${usage}Auth`).join();
    const names = formatOpensslSans(leaf.subjectAltNames ?? []);
    return `${directory}/${leaf.path} ${directory}/pki/ca ${usages} ${leaf.restartTargets.join() || "-"} ${names}\n`;
  });
  writeFiles(directory, {
    "pki/ca.crt": ca.cert,
    "pki/ca.key": ca.key,
    "state/leaves": lines.join(""),
    "state/health": `${hasEtcd ? "etcd etcd-health\n" : ""}kube-apiserver api-health\n`,
  });
  return directory;
}

/** Runs the timer's service once. `plan` is undefined if the run changed nothing. */
async function runRenewal(directory, environment = {}, setup = "") {
  writeFiles(directory, { events: "" });
  const result = await runScript("renew", `${FAKE_COMMANDS}\n${setup}\nrenew_certificates`, {
    directory,
    environment: {
      ...{ NODE_NAME: "cp1", LIFETIME: POLICY.lifetimeSeconds, TURN_SECONDS: WINDOW_SECONDS, TURN: 0, TURNS: 3 },
      ...{ NOW: WINDOW_START, MEMBERS: MEMBERS.join("\n"), LEADER_ID: 178, TRANSACTION_RESULT: "SUCCESS\n\nOK" },
      ...{ UNHEALTHY: "", ALARMS: "", FAILING_COMMAND: "", SHOULD_FAIL: "" },
      ...environment,
    },
  });
  assert.equal(result.exitCode, environment.SHOULD_FAIL ? 1 : 0, result.stderr);
  const events = readFileSync(join(directory, "events"), "utf8").split("\n").filter(Boolean);
  return { log: result.stdout, events, plan: events.includes("apply") ? await readPlan(directory) : undefined };
}

async function readPlan(directory) {
  const { stdout } = await runScript(
    "renew",
    `load_plan() { source stage/plan; }; load_plan
    printf '%s\\n' "\${INSTALL_PATHS[*]##*/}" "\${RESTART_TARGETS[*]}" "\${AWAITED_PODS[*]}" "$HEALTH_TIMEOUT_SECONDS" "$SHOULD_ROLL_BACK"`,
    { directory },
  );
  const [files, restartTargets, awaitedPods, timeoutSeconds, shouldRollBack] = stdout.split("\n");
  return { files, restartTargets, awaitedPods, shouldWait: timeoutSeconds > 0, shouldRollBack: shouldRollBack !== "" };
}

const listSubsets = (values) =>
  values.reduce((subsets, value) => subsets.flatMap((subset) => [subset, [...subset, value]]), [[]]);

test("renewed certificates keep their key, usages and chain, and need no reissue", async () => {
  const directory = createHost({ leaves: [ETCD_LEAF, ADMIN_LEAF] });
  await runRenewal(directory);
  const readStagedFile = ({ path }) => readFileSync(join(directory, "stage/files", directory, path), "utf8");
  const [etcdCertificate, ...chain] = splitCertificates(readStagedFile(ETCD_LEAF));
  const admin = parseKubeconfigCredentials(readStagedFile(ADMIN_LEAF));
  assert.deepEqual(chain, [ca.cert]);
  assert.equal(admin.key, key);
  for (const [leaf, pem] of [
    [ETCD_LEAF, etcdCertificate],
    [ADMIN_LEAF, admin.cert],
  ]) {
    assert.equal(findReissueReason(leaf, pem, ca.cert, POLICY, WINDOW_START * 1000), undefined);
    assert.equal(getExpiry(pem).getTime(), (WINDOW_START + POLICY.lifetimeSeconds) * 1000);
    const [renewed, original] = [pem, issueExpiringCertificate(leaf, WINDOW_START)].map(parseCertificate);
    assert.ok(renewed.publicKey.equals(original.publicKey));
    assert.deepEqual(renewed.keyUsage, original.keyUsage);
  }
  assert.equal(existsSync(join(directory, "work")), false);
});

test("the renewal threshold equals isDueForRenewal", async () => {
  const directory = createTestDirectory();
  const pem = issueExpiringCertificate(ETCD_LEAF, WINDOW_START);
  writeFiles(directory, { "leaf.crt": pem });
  const times = [-DAY_SECONDS, -1, 0, 1, DAY_SECONDS].map((offset) => WINDOW_START - 30 * DAY_SECONDS + offset);
  const { stdout } = await runScript(
    "renew",
    `validity=$(get_validity leaf.crt)
    for now in ${times.join(" ")}; do is_due_for_renewal $validity $now && echo true || echo false; done`,
    { directory },
  );
  const expected = times.map((time) => String(isDueForRenewal(pem, time * 1000)));
  assert.deepEqual(expected, ["false", "false", "false", "true", "true"]);
  assert.deepEqual(stdout.trim().split("\n"), expected);
});

test("the quorum rule equals validateMemberRestart for up to seven voters", async () => {
  const cases = [1, 2, 3, 4, 5, 6, 7].flatMap((voterCount) =>
    Array.from({ length: voterCount }, (_, healthyPeerCount) => ({ voterCount, healthyPeerCount })),
  );
  const commands = cases.map(
    ({ voterCount, healthyPeerCount }) =>
      `can_restart_member ${voterCount} ${healthyPeerCount} && echo true || echo false`,
  );
  const expected = cases.map(({ voterCount, healthyPeerCount }) => {
    const voters = Array.from({ length: voterCount }, (_, index) => ({
      name: `cp${index}`,
      address: `192.0.2.${index}`,
      isHealthy: index <= healthyPeerCount,
    }));
    return String(validateMemberRestart(voters, voters[0]) === undefined);
  });
  const { stdout } = await runScript("renew", commands.join("\n"));
  assert.deepEqual(stdout.trim().split("\n"), expected);
});

test("the dependent restarts equal addDependentRestarts", async () => {
  const subsets = listSubsets(["etcd", "kube-apiserver", "kube-vip"]);
  const cases = subsets.flatMap((pods) => subsets.map((targets) => ({ pods, targets })));
  const directory = createTestDirectory();
  for (const pods of subsets)
    writeFiles(directory, Object.fromEntries(pods.map((pod) => [`with-${pods.join()}/${pod}.yaml`, ""])));
  const commands = cases.map(
    ({ pods, targets }) => `
      MANIFESTS_DIR=with-${pods.join()} RESTART_TARGETS=(${targets.join(" ")})
      add_dependent_restart_targets; echo "\${RESTART_TARGETS[*]}"`,
  );
  const expected = cases.map(({ pods, targets }) => {
    const files = pods.map((pod) => createHostFile(getManifestPath(pod), "", [pod]));
    return [...addDependentRestarts(targets, files)].join(" ");
  });
  const { stdout } = await runScript("renew", commands.join("\n"), { directory });
  assert.deepEqual(stdout.split("\n").slice(0, -1), expected);
});

test("a renewal checks the quorum and restarts under the lock, with health checks and a rollback", async () => {
  const directory = createHost();
  const { plan, events } = await runRenewal(directory);
  assert.deepEqual(plan, {
    files: "server.crt",
    restartTargets: "etcd kube-apiserver",
    awaitedPods: "etcd kube-apiserver",
    shouldWait: true,
    shouldRollBack: true,
  });
  assert.deepEqual(
    events.filter((event) => /^(txn|member|move|apply|lease revoke)/.test(event)),
    ["txn", "member list", "apply", "lease revoke 694d"],
  );
  assert.match(readFileSync(join(directory, "transaction"), "utf8"), /^create\(.*\) = "0"\n\nput --lease=694d /);
});

test("nothing is renewed before the last third or outside the host's window", async () => {
  assert.deepEqual((await runRenewal(createHost({ remainingSeconds: 31 * DAY_SECONDS }))).events, []);
  assert.deepEqual((await runRenewal(createHost(), { NOW: OUTSIDE_WINDOW })).events, []);
});

test("a renewal that would lose the quorum is postponed, and retried outside the host's window", async () => {
  const directory = createHost();
  const { plan, log, events } = await runRenewal(directory, { UNHEALTHY: "cp3" });
  assert.equal(plan, undefined);
  assert.match(log, /^postponing the renewal: 1 of 3 voting etcd members would be healthy .* quorum requires 2/);
  assert.equal(events.at(-1), "lease revoke 694d");
  assert.equal((await runRenewal(directory, { NOW: OUTSIDE_WINDOW })).plan.files, "server.crt");
  assert.equal(existsSync(join(directory, "state/renewal-postponed")), false);
});

const POSTPONED_CASES = {
  "only a learner would replace the missing voter": [
    { UNHEALTHY: "cp3", MEMBERS: [...MEMBERS, formatMember("d4", "cp4", true)].join("\n") },
    /1 of 3 voting/,
  ],
  "a voter has not started": [
    { MEMBERS: `${MEMBERS[0]}\n${MEMBERS[1]}\nc3, unstarted, , peer, , false` },
    /1 of 3 voting/,
  ],
  "another host holds the lock": [{ TRANSACTION_RESULT: "FAILURE" }, /holds the lock/],
  "etcdctl fails for a healthy member": [{ FAILING_COMMAND: "get" }, /could not find out/],
  "the alarms are unknown": [{ FAILING_COMMAND: "alarm" }, /could not list etcd's alarms/],
  "the lease is refused": [{ FAILING_COMMAND: "lease grant" }, /could not create a lease/],
  "the lock cannot be written": [{ FAILING_COMMAND: "txn" }, /could not write the lock/],
  "the status is unknown": [{ FAILING_COMMAND: "endpoint" }, /could not read the status/],
  "the members are unknown": [{ FAILING_COMMAND: "member" }, /could not list etcd's members/],
};
for (const [description, [environment, reasonPattern]] of Object.entries(POSTPONED_CASES)) {
  test(`a renewal is postponed when ${description}`, async () => {
    const { plan, log } = await runRenewal(createHost(), environment);
    assert.equal(plan, undefined);
    assert.match(log, reasonPattern);
  });
}

test("the leader transfers leadership to a healthy peer before it restarts", async () => {
  const { events } = await runRenewal(createHost(), {
    LEADER_ID: "17293822569102704641",
    MEMBERS: [...MEMBERS, formatMember("d4", "cp4"), formatMember("e5", "cp5")].join("\n"),
    UNHEALTHY: "cp2",
  });
  assert.deepEqual(events.slice(-3), ["move-leader c3", "apply", "lease revoke 694d"]);
});

test("an unhealthy member is renewed without a quorum check, and is not waited for", async () => {
  const { plan } = await runRenewal(createHost(), { UNHEALTHY: `${LOCAL_MEMBER} etcd-health cp2 cp3` });
  assert.equal(plan.restartTargets, "etcd kube-apiserver");
  assert.equal(plan.awaitedPods, "kube-apiserver");
});

test("expired certificates are renewed at once and alone, with no wait and no rollback", async () => {
  const directory = createHost({ leaves: [{ ...API_LEAF, remainingSeconds: -1 }, ETCD_LEAF] });
  const { plan, events } = await runRenewal(directory, { NOW: OUTSIDE_WINDOW });
  assert.deepEqual(events, ["apply"]);
  assert.deepEqual([plan.files, plan.shouldWait, plan.shouldRollBack], ["apiserver.crt", false, false]);
});

test("a certificate that expires before the timer's next runs is renewed despite the quorum, with no rollback", async () => {
  const { plan, log } = await runRenewal(createHost({ remainingSeconds: 500 }), { UNHEALTHY: "cp3" });
  assert.match(log, /^renewing because a certificate expires in 500 s/);
  assert.deepEqual([plan.shouldWait, plan.shouldRollBack], [true, false]);
});

test("under a NOSPACE alarm, etcd is renewed and the API server keeps running", async () => {
  const directory = createHost({ leaves: [ETCD_LEAF, API_LEAF] });
  const { plan, log } = await runRenewal(directory, { ALARMS: "memberID:178 alarm:NOSPACE", FAILING_COMMAND: "lease" });
  assert.deepEqual([plan.files, plan.restartTargets], ["server.crt", "etcd"]);
  assert.match(log, /postponing the renewal of \S+apiserver.crt: etcd has a NOSPACE alarm/);
});

test("a host that cannot take the lock restarts only in its own window", async () => {
  const directory = createHost({ leaves: [API_LEAF], hasEtcd: false });
  writeFiles(directory, { "state/renewal-postponed": "" });
  assert.deepEqual((await runRenewal(directory, { NOW: OUTSIDE_WINDOW })).events, []);
  assert.deepEqual((await runRenewal(directory)).events, ["apply"]);
});

test("a failed renewal releases the lock", async () => {
  const { events } = await runRenewal(createHost(), { SHOULD_FAIL: "yes" });
  assert.deepEqual(events.slice(-2), ["apply", "lease revoke 694d"]);
});

test("nothing is renewed while a step holds the host's lock", async () => {
  const { events, log } = await runRenewal(createHost(), {}, "exec 8>state/step.lock; flock 8");
  assert.deepEqual(events, []);
  assert.match(log, /a pulumi run is changing this host/);
});
