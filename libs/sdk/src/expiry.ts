import { ExpiryAction } from "#proto/events/v1/types_pb";

export const expiryValues = { delete: ExpiryAction.DELETE, suspend: ExpiryAction.SUSPEND, stop: ExpiryAction.STOP };
export type OnExpiry = keyof typeof expiryValues;
export const expiryActions = Object.keys(expiryValues) as OnExpiry[];
