import { readFileSync } from "node:fs";
import { parseCpu } from "../../vmm/src/host-cpu.ts";

const NODE_SETTINGS = ["PADDOCK_FIRECRACKER", "PADDOCK_JAILER", "PADDOCK_SECCOMP_FILTER", "PADDOCK_DEADLINE_SCALE"];

/** The VMM of every end-to-end test: the one that PADDOCK_VMM names, or else the one that `paddock up` takes here. */
export function testVmm(): string {
  if (process.env.PADDOCK_VMM) return process.env.PADDOCK_VMM;
  return parseCpu(readFileSync("/proc/cpuinfo", "utf8")).virtualisation ? "firecracker" : "qemu";
}

/** The settings that put a node on that VMM, for a node that does not inherit the test's environment. */
export function testVmmSettings(): Record<string, string> {
  const given = NODE_SETTINGS.flatMap((name) => (process.env[name] ? [[name, process.env[name]]] : []));
  return { ...Object.fromEntries(given), PADDOCK_VMM: testVmm() };
}
