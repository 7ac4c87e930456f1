export { divertTraffic } from "./divert.ts";
export type {
  Network,
  NetworkCallbacks,
  NetworkedVm,
  SandboxRules,
  SecretOutcome,
  SecretRequest,
  VmNetwork,
} from "./network.ts";
export { type NetworkOptions, openNetwork, releaseNetwork } from "./open-network.ts";
export { fenceSettings, networkSettings } from "./settings.ts";
