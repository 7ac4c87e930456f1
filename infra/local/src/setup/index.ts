export type { Account } from "./account.ts";
export { cacheDir, type Progress } from "./cache.ts";
export { checkRequirements, refuseUnmet } from "./check-requirements.ts";
export { type EnsureVmmOptions, ensureVmm } from "./firecracker.ts";
export { findProgram, installPackages } from "./host-packages.ts";
export type { ImageRecipe } from "./image.ts";
export {
  type Assets,
  buildImage,
  ensureGo,
  findAssets,
  findRequirements,
  type SetupOptions,
  setup,
  updateImages,
} from "./setup.ts";
