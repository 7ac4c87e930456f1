import { setTimeout as sleep } from "node:timers/promises";
import { type Client, createClient } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-node";
import { createReplicas } from "#links";
import { BuilderService } from "#proto/api/v1/builder_pb";
import { fromConnectError } from "#service";

export type BuilderApi = Client<typeof BuilderService>;

const PATIENCE_MS = 45_000;
const RETRY_MS = 250;

export function createBuilderApi(urls: string, token: string): BuilderApi {
  const { url: baseUrl, agent } = createReplicas({ urls });
  const transport = createConnectTransport({
    baseUrl,
    nodeOptions: { agent },
    httpVersion: "1.1",
    acceptCompression: [],
    defaultTimeoutMs: 60_000,
    interceptors: [
      (next) => (request) => {
        request.header.set("authorization", `Bearer ${token}`);
        return next(request);
      },
    ],
  });
  return createClient(BuilderService, transport);
}

/** Makes a call that is safe to repeat, again and again while the API is away. */
export async function persist<Request, Response>(
  method: (request: Request, options: { signal: AbortSignal }) => Promise<Response>,
  request: NoInfer<Request>,
  signal: AbortSignal,
): Promise<Response> {
  for (let firstFailureMs: number | undefined; ; await sleep(RETRY_MS)) {
    try {
      return await method(request, { signal });
    } catch (cause) {
      signal.throwIfAborted();
      const error = fromConnectError(cause);
      firstFailureMs ??= performance.now();
      if (error.code !== "unavailable" || performance.now() - firstFailureMs > PATIENCE_MS) throw error;
    }
  }
}
