// The location of the built package, for tests that run it as users do. Other tests import lib/ directly.
import { resolve } from "node:path";

export const BUILD_DIR = resolve(import.meta.dirname, "..", process.env.BUILD_DIR ?? "dist");
