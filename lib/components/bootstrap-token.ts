import * as pulumi from "@pulumi/pulumi";
import type { TokenSettings } from "../config/types/index.ts";
import { validateToken } from "../config/validate.ts";
import { validateTokenPool } from "../config/validators/pools.ts";
import { getPublicKeyHash, splitCertificates } from "../pki/certificates.ts";
import { getCaBundle, type ClusterPlan } from "../plan/cluster.ts";
import { planTokenStep } from "../plan/token.ts";
import type { TokenStep } from "../state/steps.ts";
import { throwIfErrors, UserError } from "../util/errors.ts";
import { formatHostPort } from "../util/network.ts";
import type { Cluster } from "./cluster.ts";
import { createDependentOutput, PlannedComponent } from "./component.ts";
import { declareStep } from "./declare-resource.ts";
import { guardCompletion } from "./guard.ts";
import { resolveArgs, type Args } from "./inputs.ts";

export interface BootstrapTokenArgs extends Args<TokenSettings> {
  cluster: Cluster;
}

function formatJoinCommand(plan: ClusterPlan, token: string): string {
  const caFlags = splitCertificates(getCaBundle(plan)).map(
    (cert) => `--discovery-token-ca-cert-hash ${getPublicKeyHash(cert)}`,
  );
  return `kubeadm join ${formatHostPort(plan.endpoint.host, plan.endpoint.port)} --token ${token} ${caFlags.join(" ")}`;
}

/** A token with which machines that the stack does not list join as workers. */
export class BootstrapToken extends PlannedComponent {
  /** The token, as `id.secret`. It is secret. */
  readonly token: pulumi.Output<string>;
  /** A `kubeadm join` command with the CA's hash. It applies no setting of `pool`. It is secret. */
  readonly joinCommand: pulumi.Output<string>;
  /** cloud-init user data that joins a machine with no SSH and no kubeadm, and with the settings of `pool`. It is secret. */
  readonly userData: pulumi.Output<string>;
  /** When the token expires, if it does. */
  readonly expires: pulumi.Output<string | undefined>;

  constructor(name: string, { cluster, ...args }: BootstrapTokenArgs, opts?: pulumi.ComponentResourceOptions) {
    if (!cluster?.coordinator) throw new UserError(`${name}: cluster must be the Cluster that the token belongs to.`);
    super("BootstrapToken", name, opts);
    const declared = Promise.all([cluster.coordinator.graph, resolveArgs<TokenSettings>(args, name)]).then(
      ([{ plan, clusterCommand, clusterIdStash }, { value }]) => {
        const errorTitle = `The token ${name} has problems`;
        throwIfErrors(errorTitle, validateToken(value, ""));
        throwIfErrors(errorTitle, validateTokenPool(plan.input.config.pools, value));
        const { step } = planTokenStep(plan, name, value);
        const command = declareStep(
          `${name}-token`,
          { step, create: "grant-token", delete: "revoke-token", trigger: step.secrets.token.split(".")[0] },
          plan.input.secretValues,
          { parent: this, dependsOn: clusterCommand, deletedWith: clusterIdStash, protect: opts?.protect ?? false },
        );
        return { plan, step, command };
      },
    );
    const createOutput = <T>(select: (step: TokenStep, plan: ClusterPlan) => T): pulumi.Output<T> =>
      createDependentOutput(declared.then(({ plan, step, command }) => [select(step, plan), command]));
    this.childrenDeclared = guardCompletion(name, declared);
    this.token = pulumi.secret(createOutput(({ secrets }) => secrets.token));
    this.joinCommand = pulumi.secret(createOutput(({ secrets }, plan) => formatJoinCommand(plan, secrets.token)));
    this.userData = pulumi.secret(createOutput(({ secrets }) => secrets.userData.text));
    this.expires = createOutput(({ spec }) => spec.expires);
    this.registerOutputs();
  }
}
