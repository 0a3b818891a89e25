// Rules that compare the settings of the pod network, DNS and metrics-server with other settings.
import { getNthAddress, normalizeHost, parseEndpoint } from "../../util/network.ts";
import type { Path } from "../../util/values.ts";
import { applyDefaults } from "../defaults.ts";
import type { ClusterSettings } from "../types/index.ts";
import type { Validator } from "./validator.ts";

function validateDns(validator: Validator<ClusterSettings>): void {
  if (!validator.isValidAndKnown("dns", "networking")) return;
  const { forwarders, stubZones = {}, disabled } = validator.value.dns ?? {};
  const { networking } = applyDefaults({ kubernetesVersion: "", networking: validator.value.networking });
  const clusterDnsAddress = getNthAddress(networking.serviceSubnet, 10);
  const validateServers = (path: Path, servers: string[] | undefined): void => {
    if (servers && disabled) validator.report(path, "has no effect, since dns.disabled is true. Remove one of them.");
    else if (servers?.some((server) => normalizeHost(parseEndpoint(server).host) === clusterDnsAddress))
      validator.report(path, `has ${clusterDnsAddress}, which is CoreDNS's own Service. Use another name server.`);
  };
  validateServers(["dns", "forwarders"], forwarders);
  const seenZones = new Set<string>();
  for (const [key, servers] of Object.entries(stubZones)) {
    const path = ["dns", "stubZones", key];
    const zone = key.toLowerCase().replace(/\.$/, "");
    if (zone === networking.dnsDomain || `.${zone}`.endsWith(`.svc.${networking.dnsDomain}`))
      validator.report(path, `would take the names of Services in ${networking.dnsDomain} from CoreDNS. Remove it.`);
    else if (seenZones.has(zone)) validator.report(path, `repeats the zone ${zone}. Merge the two entries.`);
    else validateServers(path, servers);
    seenZones.add(zone);
  }
}

export function validateAddons(validator: Validator<ClusterSettings>): void {
  const { networking, cni, addons, kubelet } = validator.value;
  validateDns(validator);
  if (cni === "none" && validator.isValidAndKnown("networking.overlay") && (networking?.overlay ?? "auto") !== "auto")
    validator.report("networking.overlay", 'applies only to kube-router, and cni is "none". Remove it.');
  if (addons?.metricsServer === true && kubelet?.serverTLSBootstrap === false)
    validator.report(
      "addons.metricsServer",
      "verifies the kubelets' certificates, which are self-signed if kubelet.serverTLSBootstrap is false. Remove that setting.",
    );
}
