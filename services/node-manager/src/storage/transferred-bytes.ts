import { defineCounter } from "#service";

export const transferredBytes = defineCounter({
  name: "paddock_snapshot_transfer_bytes_total",
  help: "The bytes of snapshots that a node has sent to the store or fetched from it.",
  labels: ["direction"],
});
for (const direction of ["upload", "download"]) transferredBytes.add({ direction }, 0);
