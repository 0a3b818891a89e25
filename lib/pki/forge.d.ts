// The ASN.1 module alone loads in a fifth of the time of the whole package.
declare module "node-forge/lib/asn1.js" {
  import { asn1 } from "node-forge";
  export default asn1;
}
