import type { ConnectRouter, HandlerContext, Interceptor } from "@connectrpc/connect";
import { signIntermediate } from "#certificates";
import { PaddockError } from "#errors";
import { isConnectionFault } from "#event-log";
import { CredentialService, SealService } from "#proto/node/v1/credentials_pb";
import { SecretValue } from "#secret";
import { apiToken, sameText, traceCalls } from "#service";
import { admitNode } from "#state";
import { secretPurpose } from "./keys/key-ring.ts";
import type { Parts } from "./parts.ts";
import { requireHeld } from "./secrets/authorise.ts";
import { resolveSecret } from "./secrets/resolve.ts";

export function routes(router: ConnectRouter, parts: Parts): void {
  const { state, ring, root, providers, clusterSecret } = parts;
  const bears = ({ requestHeader }: HandlerContext, token: string): boolean =>
    sameText(requestHeader.get("authorization") ?? "", `Bearer ${token}`);

  const nodeOf = ({ requestHeader }: HandlerContext): Promise<string> =>
    admitNode(state.sql, clusterSecret, "the credential manager", requestHeader);

  router.service(CredentialService, {
    async getRootCertificate(_, context) {
      await nodeOf(context);
      return { certificate: root.certificate.toString() };
    },
    async signIntermediate({ sandboxId, epoch, publicKey }, context) {
      await requireHeld(state.sql, { nodeId: await nodeOf(context), sandboxId, epoch });
      try {
        return { certificate: signIntermediate(root, publicKey) };
      } catch (cause) {
        throw new PaddockError("invalid_argument", "a gateway's key must be on the curve P-256, as DER", { cause });
      }
    },
    async resolveSecret(request, context) {
      const answer = await resolveSecret(parts, { ...request, nodeId: await nodeOf(context) }, context.signal);
      if (!(answer instanceof SecretValue)) return answer;
      // The signal also aborts when the response has been written.
      context.signal.addEventListener("abort", () => answer.wipe());
      return { value: answer.reveal() };
    },
  });

  router.service(SealService, {
    sealSecret({ tenant, name, provider, value }, context) {
      const given = SecretValue.take(value);
      try {
        if (!bears(context, apiToken(clusterSecret))) {
          const message = "the credential manager does not know api; give both the same PADDOCK_CLUSTER_SECRET";
          throw new PaddockError("permission_denied", message);
        }
        const { plain, defaultHosts } = providers.check(tenant, provider, given);
        return { sealed: ring.seal(secretPurpose(tenant, name), plain), defaultHosts };
      } finally {
        given.wipe();
      }
    },
  });
}

export const interceptors: Interceptor[] = [
  traceCalls("credential-manager"),
  (next) => (request) =>
    next(request).catch((cause: unknown) => {
      if (!isConnectionFault(cause)) throw cause;
      throw new PaddockError("unavailable", "the database does not answer; try again", { cause });
    }),
];
