import { renderClusterObjects } from "../../../lib/addons/cluster-objects.ts";
import { applyDefaults } from "../../../lib/config/defaults.ts";
import { DEFAULT_HOST_PROPERTIES, toNodeConfig } from "../../../lib/config/node.ts";
import { renderNodeFiles } from "../../../lib/render/node.ts";
import { parseYaml } from "../../../lib/util/yaml.ts";

export const createConfig = (settings) => applyDefaults({ kubernetesVersion: "1.34.3", ...settings });

export const createControlPlane = (fields, key = "cp1") =>
  toNodeConfig("control-plane", key, { address: "192.0.2.11", ...fields });

/** Returns a node's files, and accessors that select a file by the end of its path. */
export function renderNode(settings, { node = createControlPlane(), hostProperties, controlPlaneNodes = [node] } = {}) {
  const files = renderNodeFiles(
    createConfig(settings),
    node,
    { ...DEFAULT_HOST_PROPERTIES, ...hostProperties },
    { controlPlaneNodes },
  );
  const findFile = (suffix) => files.find(({ path }) => path.endsWith(suffix));
  const parseFile = (suffix) => parseYaml(findFile(suffix).content);
  const getContainer = (pod) => parseFile(`manifests/${pod}.yaml`).spec.containers[0];
  const listFlagValues = (pod, name) =>
    getContainer(pod).command.flatMap((arg) => (arg.startsWith(`--${name}=`) ? arg.slice(name.length + 3) : []));
  return { files, findFile, parseFile, getContainer, listFlagValues };
}

export const renderObjects = (settings, facts) =>
  renderClusterObjects(createConfig(settings), {
    apiEndpoints: [],
    discovery: "",
    cgroupDriver: "systemd",
    credentials: "",
    userGroups: {},
    ...facts,
  });

export const findObject = (settings, kind, name) =>
  renderObjects(settings).find((object) => object.kind === kind && object.metadata.name === name);
