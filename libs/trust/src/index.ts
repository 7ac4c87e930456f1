export {
  deriveAuthority,
  enterCluster,
  issueNode,
  issueServer,
  nodeName,
  type ServerKeys,
  serviceName,
} from "./authority.ts";
export { type JoinToken, joinProof, readJoinToken, rootInJoinToken, signJoinToken } from "./join-token.ts";
export { packKeys, serverKeysSetting, urlsSetting } from "./settings.ts";
