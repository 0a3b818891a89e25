import type { UserSettings } from "../types/index.ts";
import { addRules, arraySchema, createOptionsSchema, recordSchema, requirePattern, stringSchema } from "./build.ts";
import {
  positiveDurationSchema,
  requireDnsLabel,
  requireNonEmpty,
  requireSingleLine,
  singleLineSchema,
} from "./scalars.ts";

const RESERVED_USERS =
  /^(system:|kubeadm:|(kubernetes-(super-)?admin|kube-apiserver(-kubelet-client|-etcd-client)?|kube-etcd-healthcheck-client|front-proxy-client)$)/;
const RESERVED_GROUPS = /^(system|kubeadm|pulumi-kubeadm):/;

const groupSchema = stringSchema(
  requireNonEmpty,
  requireSingleLine,
  (group) =>
    RESERVED_GROUPS.test(group) &&
    "is a built-in group, whose rights could not be revoked. Use `clusterRole`, or a group of your own.",
);

const userSchema = addRules(
  createOptionsSchema<UserSettings>({
    clusterRole: addRules(
      singleLineSchema,
      requirePattern(/^[^/%]+$/, 'the name of a ClusterRole, with no "/" or "%"'),
    ),
    groups: arraySchema(groupSchema),
    namespace: stringSchema(requireDnsLabel),
    validity: positiveDurationSchema,
  }),
  ({ clusterRole, groups }) => !clusterRole && !groups?.length && "has no rights. Set `clusterRole` or `groups`.",
  ({ clusterRole, namespace }) =>
    !clusterRole && !!namespace && "has a `namespace` and no role to limit to it. Set `clusterRole`, or remove it.",
);

export const usersSchema = recordSchema(
  userSchema,
  (name) =>
    requireNonEmpty(name) ||
    requireSingleLine(name) ||
    (RESERVED_USERS.test(name) && "is an identity of Kubernetes itself, with rights of its own. Choose another name."),
);
