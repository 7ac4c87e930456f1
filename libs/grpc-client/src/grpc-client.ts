import {
  create,
  type DescMessage,
  type DescMethodUnary,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from "@bufbuild/protobuf";
import { Client, credentials, Metadata, type ServiceError } from "@grpc/grpc-js";
import { isErrorCode, PaddockError, toPaddockError } from "#errors";
import { currentTraceparent } from "#service";

export interface GrpcClient {
  /** Waits for a server that is restarting, and never sends a request twice. */
  call<Input extends DescMessage, Output extends DescMessage>(
    method: DescMethodUnary<Input, Output>,
    request: MessageInitShape<Input>,
    signal: AbortSignal,
  ): Promise<MessageShape<Output>>;
  close(): void;
}

export interface GrpcClientOptions {
  /** What errors call the server, such as "the credential manager". */
  title: string;
  url: string;
  headers: Record<string, string>;
  /** For each call, with the wait for a connection. */
  timeoutMs: number;
}

const CHANNEL_OPTIONS = {
  "grpc.enable_retries": 0,
  // A proxy from the environment must never see a secret.
  "grpc.enable_http_proxy": 0,
  "grpc.service_config_disable_resolution": 1,
  "grpc.initial_reconnect_backoff_ms": 100,
  "grpc.max_reconnect_backoff_ms": 1000,
  "grpc.keepalive_time_ms": 30_000,
};

export function createGrpcClient({ title, url, headers, timeoutMs }: GrpcClientOptions): GrpcClient {
  const { protocol, hostname, port } = new URL(url);
  const secure = protocol === "https:";
  const client = new Client(
    `${hostname}:${port || (secure ? 443 : 80)}`,
    secure ? credentials.createSsl() : credentials.createInsecure(),
    CHANNEL_OPTIONS,
  );

  function translate(error: ServiceError): PaddockError {
    const code = String(error.metadata.get("paddock-error-code")[0]);
    if (isErrorCode(code)) return new PaddockError(code, error.details);
    return new PaddockError("unavailable", `${title} does not answer; see \`paddock status\`, and try again`, {
      cause: error,
    });
  }

  return {
    call: (method, request, signal) =>
      new Promise((resolve, reject) => {
        if (signal.aborted) return reject(toPaddockError(signal.reason));
        const metadata = new Metadata({ waitForReady: true });
        for (const [name, value] of Object.entries(headers)) metadata.set(name, value);
        metadata.set("traceparent", currentTraceparent());
        const encoded = toBinary(method.input, create(method.input, request));
        const cancel = (): void => call.cancel();
        const call = client.makeUnaryRequest(
          `/${method.parent.typeName}/${method.name}`,
          (bytes: Uint8Array) => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length),
          // A bytes field of the response is a view of what arrived, so wiping it leaves no copy here.
          (bytes) => fromBinary(method.output, bytes),
          encoded,
          metadata,
          { deadline: Date.now() + timeoutMs },
          (error, response) => {
            signal.removeEventListener("abort", cancel);
            encoded.fill(0);
            if (error) reject(signal.aborted ? toPaddockError(signal.reason) : translate(error));
            else if (response) resolve(response);
          },
        );
        signal.addEventListener("abort", cancel);
      }),
    close: () => client.close(),
  };
}
