// The built-in APIs that each Kubernetes minor stops serving.
import { getMinorVersion } from "../config/versions.ts";

export interface ApiResource {
  group: string;
  version: string;
  /** The plural name. */
  resource: string;
}

const ADMISSION_POLICIES = ["validatingadmissionpolicies", "validatingadmissionpolicybindings"];
const SERVICE_ADDRESSES = ["ipaddresses", "servicecidrs"];

/** By minor and API version. The source is the types of k8s.io/api, and their `APILifecycleRemoved` methods. */
const REMOVED_RESOURCES: Record<number, Record<string, string[]>> = {
  32: {
    "admissionregistration.k8s.io/v1alpha1": ADMISSION_POLICIES,
    "authentication.k8s.io/v1alpha1": ["selfsubjectreviews"],
    "coordination.k8s.io/v1alpha1": ["leasecandidates"],
    "flowcontrol.apiserver.k8s.io/v1beta3": ["flowschemas", "prioritylevelconfigurations"],
    "resource.k8s.io/v1alpha3": ["podschedulingcontexts"],
  },
  33: {
    "authentication.k8s.io/v1beta1": ["selfsubjectreviews"],
    "networking.k8s.io/v1alpha1": SERVICE_ADDRESSES,
  },
  34: {
    "admissionregistration.k8s.io/v1beta1": ADMISSION_POLICIES,
    "resource.k8s.io/v1alpha3": ["deviceclasses", "resourceclaims", "resourceclaimtemplates", "resourceslices"],
  },
  35: {
    "certificates.k8s.io/v1alpha1": ["podcertificaterequests"],
    "storage.k8s.io/v1alpha1": ["volumeattributesclasses"],
    "storagemigration.k8s.io/v1alpha1": ["storageversionmigrations"],
  },
  36: { "scheduling.k8s.io/v1alpha1": ["workloads"] },
  37: {
    "certificates.k8s.io/v1alpha1": ["clustertrustbundles"],
    "networking.k8s.io/v1beta1": SERVICE_ADDRESSES,
    "scheduling.k8s.io/v1alpha2": ["podgroups", "workloads"],
    "storage.k8s.io/v1beta1": ["volumeattributesclasses"],
  },
};

/** The APIs that the minor of `kubernetesVersion` removes. */
export const listRemovedApis = (kubernetesVersion: string): ApiResource[] =>
  Object.entries(REMOVED_RESOURCES[getMinorVersion(kubernetesVersion)] ?? {}).flatMap(([apiVersion, resources]) => {
    const [group = "", version = ""] = apiVersion.split("/");
    return resources.map((resource) => ({ group, version, resource }));
  });

/** The name as kubectl takes it. */
export const formatApiName = ({ resource, version, group }: ApiResource): string =>
  [resource, version, group].filter(Boolean).join(".");
