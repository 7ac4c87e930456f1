import { readSettings } from "#service";
import { checkBinaries, checkKvm } from "./firecracker/binaries.ts";
import { type HostCpu, readHostCpu } from "./host-cpu.ts";
import { vmmSettings } from "./settings.ts";

export interface VmmChoice {
  name: "firecracker" | "qemu";
  isolation: "kvm" | "emulated";
  /** One sentence for the operator: what will run, and why. */
  summary: string;
  /** To add to a node-manager's environment. */
  env: Record<string, string>;
}

export interface ChooseOptions {
  env: NodeJS.ProcessEnv;
  /** Gives the makers' release. Called only when Firecracker is chosen and no setting names its programs. */
  release(): Promise<{ firecracker: string; jailer: string }>;
  /** Default: this machine's. */
  cpu?: HostCpu;
  /** Default: /dev/kvm. */
  kvmDevice?: string;
}

/** Takes Firecracker wherever the CPU can run it. If it is then unusable, that is an error and never a fallback. */
export async function chooseVmm({ env, release, cpu, kvmDevice }: ChooseOptions): Promise<VmmChoice> {
  const { PADDOCK_VMM, PADDOCK_FIRECRACKER, PADDOCK_JAILER } = readSettings(vmmSettings, env);
  const host = cpu ?? (await readHostCpu());

  if (env.PADDOCK_VMM ? PADDOCK_VMM === "qemu" : !host.virtualisation) {
    const why = env.PADDOCK_VMM ? "PADDOCK_VMM=qemu is set" : "this machine has no hardware virtualisation";
    const summary = `Sandboxes are emulated by QEMU, because ${why}. Emulation is slow and is not a security boundary.`;
    return { name: "qemu", isolation: "emulated", summary, env: { PADDOCK_VMM: "qemu" } };
  }

  await checkKvm(host, kvmDevice);
  const named = PADDOCK_FIRECRACKER || PADDOCK_JAILER;
  const paths = named ? { firecracker: PADDOCK_FIRECRACKER, jailer: PADDOCK_JAILER } : await release();
  const { firecracker, jailer, version } = await checkBinaries(paths);
  return {
    name: "firecracker",
    isolation: "kvm",
    summary: `Sandboxes run on Firecracker ${version} with KVM.`,
    env: { PADDOCK_VMM: "firecracker", PADDOCK_FIRECRACKER: firecracker, PADDOCK_JAILER: jailer },
  };
}
