import { generateKeyPairSync, verify } from "node:crypto";
import { createServer, type IncomingMessage } from "node:http";
import { json } from "node:stream/consumers";
import { listen } from "#service";

async function serve(answer: (request: IncomingMessage, body) => [status: number, body: unknown]) {
  const server = createServer(async (request, response) => {
    const [status, body] = answer(request, await json(request));
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
  });
  const url = `http://127.0.0.1:${await listen(server, { host: "127.0.0.1", port: 0 })}`;
  return { url, stop: () => server.close().closeAllConnections() };
}

/** Speaks GetSecretValue of AWS Secrets Manager's JSON protocol. */
export async function startAws() {
  const values = new Map<string, string>();
  const calls: { arn: string; authorization?: string }[] = [];
  const server = await serve(({ headers }, { SecretId: arn }) => {
    calls.push({ arn, authorization: headers.authorization });
    if (headers["x-amz-target"] !== "secretsmanager.GetSecretValue") return [400, { __type: "UnknownOperation" }];
    if (!values.has(arn)) return [400, { __type: "ResourceNotFoundException", message: "no such secret" }];
    return [200, { ARN: arn, SecretString: values.get(arn) }];
  });
  return { ...server, values, calls };
}

/** Speaks GitHub's call for an installation token, as app 7 with installation 42, below an Enterprise Server's path. */
export async function startGitHub() {
  const { publicKey, privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const issued = { requests: [] as unknown[], lifetimeMs: 3_600_000 };
  const server = await serve(({ method, url, headers }, body) => {
    const [head, payload, signature] = headers.authorization.replace("Bearer ", "").split(".");
    const [{ alg }, { iss, iat, exp }] = [head, payload].map((part) => JSON.parse(`${Buffer.from(part, "base64url")}`));
    const now = Date.now() / 1000;
    const signed = verify("sha256", Buffer.from(`${head}.${payload}`), publicKey, Buffer.from(signature, "base64url"));
    if (!signed || alg !== "RS256" || iss !== 7 || iat > now || exp < now || exp > now + 600) return [401, {}];
    if (method !== "POST" || url !== "/api/v3/app/installations/42/access_tokens") return [404, {}];
    const token = `ghs_fixture${issued.requests.push(body)}`;
    return [201, { token, expires_at: new Date(Date.now() + issued.lifetimeMs).toISOString().replace(/\.\d+/, "") }];
  });
  const pem = privateKey.export({ type: "pkcs1", format: "pem" }).toString();
  return { ...server, url: `${server.url}/api/v3/`, issued, privateKey: pem };
}
