import { create, toBinary } from "@bufbuild/protobuf";
import { PolicyService, SetPolicyRequestSchema } from "#proto/api/v1/policy_pb";
import { createPaddock, type Endpoint, type Sandbox } from "#sdk";
import type { Operator } from "./subject.ts";

export function sandboxOperator(endpoint: Endpoint, sandbox: Sandbox): Operator {
  const client = createPaddock(endpoint);
  return {
    policy: () => sandbox.policy.getYaml(),
    async offerRules(value) {
      const request = create(SetPolicyRequestSchema, {
        sandboxId: sandbox.id,
        policy: { form: { case: "rules", value } },
      });
      const response = await fetch(`${endpoint.url}/${PolicyService.typeName}/SetPolicy`, {
        method: "POST",
        headers: { authorization: `Bearer ${endpoint.apiKey}`, "content-type": "application/proto" },
        body: toBinary(SetPolicyRequestSchema, request),
      });
      const text = await response.text();
      if (response.ok || response.status === 400) return response.ok;
      throw new Error(`SetPolicy answered ${response.status}: ${text}`);
    },
    async audit() {
      const { findings } = await client.audit();
      return findings.filter(({ subject }) => subject === `sandbox/${sandbox.id}`).map(({ code }) => code);
    },
    setCeiling: async (file) => void (await client.tenants.setCeiling("default", file)),
    async openAsE2b() {
      const response = await fetch(`${endpoint.url}/sandboxes/${sandbox.id}/network`, {
        method: "PUT",
        headers: { "x-api-key": endpoint.apiKey, "content-type": "application/json" },
        body: JSON.stringify({ allow_internet_access: true }),
      });
      if (!response.ok) throw new Error(`E2B's route answered ${response.status}: ${await response.text()}`);
    },
  };
}
