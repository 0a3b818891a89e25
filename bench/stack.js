// The versions and the stacks that all benchmarks use.
import { Stack } from "../test/lab/stack.js";

process.env.LAB_VERSIONS ??= "1.36.7 1.37.3";
export const [PREVIOUS_VERSION, CURRENT_VERSION] = process.env.LAB_VERSIONS.split(" ").slice(-2);

export const createStack = (args = {}) => Stack.create(args, { labOptions: [`--kubernetes=${CURRENT_VERSION}`] });
