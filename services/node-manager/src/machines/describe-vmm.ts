import { create } from "@bufbuild/protobuf";
import { Isolation, type Vmm, VmmSchema } from "#proto/events/v1/types_pb";
import type { VmmInfo } from "#vmm";

export function describeVmm(info: VmmInfo): Vmm {
  return create(VmmSchema, { ...info, isolation: info.isolation === "kvm" ? Isolation.KVM : Isolation.EMULATED });
}
