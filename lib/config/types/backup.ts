/** An S3-compatible store. Only these credentials are used, never a host's environment or instance role. */
export interface S3Settings {
  /** The store's URL, such as `"https://s3.example.com:9000"`. By default it is AWS's endpoint for `region`. */
  endpoint?: string;
  /** The bucket's region. @default "us-east-1" */
  region?: string;
  /** The bucket, which must exist. */
  bucket: string;
  /** The directory of the archives in the bucket, such as `"clusters/prod"`. */
  prefix?: string;
  /** The access key's ID. It needs the rights to list, get, put and delete objects under `prefix`. */
  accessKeyId: string;
  /** The access key's secret. */
  secretAccessKey: string;
  /** The CA certificates of `endpoint`, in PEM. They replace the system's. */
  ca?: string;
  /** How many of this cluster's archives the bucket keeps. @default 120 */
  keep?: number;
}

export interface BackupSettings {
  /** When each etcd member takes a backup, as a systemd calendar such as `"hourly"`, or `false` for never. @default "00/6:00" */
  schedule?: string | false;
  /** How many scheduled backups each member keeps. It keeps fewer if they take over 10% of a disk that is over 80% full. @default 14 */
  keep?: number;
  /** Where each member keeps its backups. @default "/var/backups/etcd" */
  dir?: string;
  /** Public keys from `age-keygen`. Each backup is then an archive of the snapshot and the cluster's keys, encrypted to them. */
  recipients?: string[];
  /** Uploads one archive for each period of `schedule`. It requires `recipients`. */
  s3?: S3Settings;
  /** A Bash command run as root on one member for each period of `schedule`, with the backup's path in `BACKUP_FILE`. */
  afterSnapshot?: string;
  /** Takes a backup each time that `id` changes, and saves it as `to` on the machine that runs Pulumi. */
  fetch?: { id: string; to: string };
}

/** Replaces etcd's data with a backup. The data that it replaces stays on each host. */
export interface RestoreSettings {
  /** Names the request. Each `id` is restored once. */
  id: string;
  /**
   * A path on the machine that runs Pulumi, `s3://BUCKET/KEY`, `s3://BUCKET/PREFIX/latest`, or `member://NAME` for the data
   * of a member that has lost its quorum. An `s3://` URL uses the endpoint and credentials of `backup.s3`.
   */
  from: string;
  /** The content of the `age-keygen` file that decrypts an archive. It reaches neither a host nor the stack's state. */
  identity?: string;
  /** Restores a backup that cannot be proven to belong to this cluster, or that is from an older Kubernetes than the previous minor. @default false */
  force?: boolean;
}
