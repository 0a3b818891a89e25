// A stock worker with enforcing SELinux and nftables.
import { assertPodsWork } from "../lab/checks.js";
import { declareStockImageTests, EMULATED_TIMEOUT_SECONDS } from "../lab/stock-image.js";

declareStockImageTests(
  { w1: "selinux" },
  { assertNetworkWorks: (stack) => assertPodsWork(stack, ["cp1", "w1"], "w1", EMULATED_TIMEOUT_SECONDS) },
);
