import * as pulumi from "@pulumi/pulumi";

/** A component whose children are declared once it has a plan. */
export abstract class PlannedComponent extends pulumi.ComponentResource {
  /** Resolves when the children are declared. */
  declare protected childrenDeclared: Promise<unknown>;

  /** Pulumi would store arguments that it is given here in state, with their secrets, so it gets none. */
  protected constructor(type: string, name: string, opts: pulumi.ComponentResourceOptions | undefined) {
    super(`kubeadm:index:${type}`, name, {}, opts);
  }

  /** Pulumi waits for this before it lists the children for a `dependsOn`. */
  protected override async initialize(): Promise<void> {
    // The base constructor calls this before the subclass has set `childrenDeclared`.
    await Promise.resolve();
    await this.childrenDeclared;
  }
}

/** An Output that is known in preview, and that in an `up` resolves once the resource is done. */
export function createDependentOutput<T>(result: Promise<[value: T, resource: pulumi.Resource]>): pulumi.Output<T> {
  return pulumi.output(result.then(([value, resource]) => resource.urn.apply(() => value))) as pulumi.Output<T>;
}
