import type {
  DownloadSettings,
  HttpProxySettings,
  LoginSettings,
  MirrorLogin,
  RegistrySettings,
  RuntimeSettings,
  SshSettings,
} from "../types/index.ts";
import {
  enumSchema,
  integerSchema,
  arraySchema,
  recordSchema,
  requirePattern,
  numberSchema,
  createOptionsSchema,
  addRules,
  stringSchema,
  type OptionalSchemas,
} from "./build.ts";
import {
  anyStringSchema,
  httpUrlSchema,
  singleLineSchema,
  pemSchema,
  portSchema,
  positiveDurationSchema,
  createUrlSchema,
} from "./scalars.ts";

const loginSchemas: OptionalSchemas<LoginSettings> = {
  host: stringSchema(
    requirePattern(/^[^\s@/]+$/, "a name or an address alone. The user and the port have settings of their own"),
  ),
  port: portSchema,
  user: singleLineSchema,
  privateKey: stringSchema(
    requirePattern(/PRIVATE KEY|^PuTTY-User-Key-File/, "the content of a private key, not its path or the public key"),
  ),
  privateKeyPassword: anyStringSchema,
  password: anyStringSchema,
  agentSocketPath: singleLineSchema,
  hostKey: stringSchema(
    requirePattern(/(^|\s)(ssh|ecdsa|sk)-\S+\s+AAAA/, 'a public key such as "ssh-ed25519 AAAA..."'),
  ),
  dialErrorLimit: integerSchema(-1),
  perDialTimeout: addRules(numberSchema, (value) => value <= 0 && "must be more than zero seconds."),
};

export const sshSchema = createOptionsSchema<SshSettings>({
  ...loginSchemas,
  transport: enumSchema("builtin", "openssh"),
  configFile: singleLineSchema,
  proxy: createOptionsSchema<LoginSettings>(loginSchemas),
  knownHostsFile: singleLineSchema,
  readyTimeout: positiveDurationSchema,
});

const mirrorCredentialSchemas: OptionalSchemas<MirrorLogin> = {
  username: singleLineSchema,
  password: anyStringSchema,
  ca: pemSchema,
};

export const downloadsSchema = createOptionsSchema<DownloadSettings>({
  ...mirrorCredentialSchemas,
  kubernetes: httpUrlSchema,
  containerd: httpUrlSchema,
  runc: httpUrlSchema,
  cniPlugins: httpUrlSchema,
  crictl: httpUrlSchema,
});

export const registriesSchema = addRules(
  recordSchema(
    createOptionsSchema<RegistrySettings>({ mirror: httpUrlSchema, ...mirrorCredentialSchemas }),
    requirePattern(
      /^(_default|[a-z0-9][a-z0-9.-]*(:\d+)?|\[[0-9a-f:]+\](:\d+)?)$/i,
      'a registry\'s host such as "docker.io", or "_default"',
    ),
  ),
  ({ _default: fallback }) =>
    !!fallback &&
    !fallback.mirror &&
    "has `_default` with no `mirror`, which would send its credentials to every registry. Set `mirror`, or name the registry.",
);

const proxyUrlSchema = createUrlSchema("http", "https", "socks5");
export const httpProxySchema = createOptionsSchema<HttpProxySettings>({
  http: proxyUrlSchema,
  https: proxyUrlSchema,
  noProxy: arraySchema(stringSchema(requirePattern(/^\S+$/, "a name, address or CIDR with no spaces"))),
});

const releaseVersionSchema = stringSchema(
  requirePattern(/^\d+\.\d+\.\d+(-[\w.]+)?$/, 'a version such as "2.1.5", with no "v"'),
);
export const runtimeSchema = createOptionsSchema<RuntimeSettings>({
  containerd: releaseVersionSchema,
  runc: releaseVersionSchema,
  cniPlugins: releaseVersionSchema,
});
