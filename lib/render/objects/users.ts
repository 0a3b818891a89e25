import type { ClusterConfig } from "../../config/defaults.ts";
import type { KubernetesObject } from "../../config/types/index.ts";
import { renderGroupSubject, renderRoleBinding, renderUserSubject } from "./kinds.ts";

/**
 * Binds each user's role to the group that only that user's certificates have, so that the certificate of a deleted user
 * gains no rights when the name is reused. A certificate with no group is bound by its user name.
 */
export function renderUserBindings(
  { users = {} }: ClusterConfig,
  userGroups: Record<string, string | undefined>,
): KubernetesObject[] {
  return Object.entries(users).flatMap(([name, { clusterRole, namespace }]) => {
    if (!clusterRole) return [];
    const group = Object.hasOwn(userGroups, name) ? userGroups[name] : undefined;
    // A binding's roleRef is immutable, so the role is part of its name.
    const bindingName = `pulumi-kubeadm:user:${encodeURIComponent(name).replaceAll("%", "_")}:${clusterRole}`;
    const subject = group ? renderGroupSubject(group) : renderUserSubject(name);
    return renderRoleBinding(bindingName, clusterRole, [subject], namespace);
  });
}
