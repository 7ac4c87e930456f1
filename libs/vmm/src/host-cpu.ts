import { readFile } from "node:fs/promises";

export interface HostCpu {
  vendor: string;
  name: string;
  /** Family and model numbers, such as `25/17`. */
  model: string;
  stepping: string;
  microcode: string;
  flags: string[];
  /** The rate of the time-stamp counter, which `cpu MHz` is not on a CPU that changes its speed. */
  tscKhz: number;
  virtualisation: boolean;
}

export function parseCpu(cpuinfo: string): HostCpu {
  const field = (name: string): string => new RegExp(`^${name}\\s*: (.*)$`, "m").exec(cpuinfo)?.[1] ?? "";
  return {
    vendor: field("vendor_id"),
    name: field("model name"),
    model: `${field("cpu family")}/${field("model")}`,
    stepping: field("stepping"),
    microcode: field("microcode"),
    flags: field("flags").split(" ").filter(Boolean),
    tscKhz: Math.round(Number(field("bogomips")) * 500),
    virtualisation: /\b(vmx|svm)\b/.test(field("flags")),
  };
}

export async function readHostCpu(): Promise<HostCpu> {
  return parseCpu(await readFile("/proc/cpuinfo", "utf8"));
}
