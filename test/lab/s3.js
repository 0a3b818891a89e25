// The lab's S3 store: SeaweedFS, with an access key and with TLS from a private CA.
import { getOutput, runLab, startInLab } from "./lab.js";

/**
 * Starts the store unless it is running, and returns `{ endpoint, region, bucket, accessKeyId, secretAccessKey, ca }`.
 * Its objects and credentials last until `lab down`, which `recreateHosts` runs.
 */
export const startS3Store = async () => JSON.parse(await runLab("s3", "start"));

/** Kills the store's process. `startS3Store` starts it again with the same objects and credentials. */
export const stopS3Store = () => runLab("s3", "stop");

/** Sends a signed request for `path` in the bucket of `store`, and returns the response body. */
export function sendS3Request(store, path, ...curlOptions) {
  const { endpoint, region, bucket, accessKeyId, secretAccessKey, ca } = store;
  const options = ["--fail-with-body", "--silent", "--show-error", "--noproxy", "*", ...curlOptions];
  const signing = [
    "--header",
    "x-amz-content-sha256: UNSIGNED-PAYLOAD",
    "--aws-sigv4",
    `aws:amz:${region}:s3`,
    "--user",
    `${accessKeyId}:${secretAccessKey}`,
  ];
  const script = 'exec curl --cacert <(printf %s "$CA") "$@"';
  const args = ["bash", "-c", script, "curl", ...options, ...signing, `${endpoint}/${bucket}${path}`];
  return getOutput(startInLab(args, { env: { CA: ca } }));
}

/** Returns the sorted keys of the first 1,000 objects in the bucket of `store`. */
export async function listS3Keys(store) {
  const listing = await sendS3Request(store, "?list-type=2");
  return [...listing.matchAll(/<Key>(.*?)<\/Key>/g)].map(([, key]) => key).sort();
}
