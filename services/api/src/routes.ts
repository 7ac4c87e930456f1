import type { ConnectRouter, Interceptor } from "@connectrpc/connect";
import { AuditLogService } from "#proto/api/v1/audit_log_pb";
import { BuilderService } from "#proto/api/v1/builder_pb";
import { ContainmentService } from "#proto/api/v1/containment_pb";
import { EventService } from "#proto/api/v1/event_pb";
import { FileService } from "#proto/api/v1/file_pb";
import { KeyService } from "#proto/api/v1/key_pb";
import { NatsUserService } from "#proto/api/v1/nats_user_pb";
import { NodeService } from "#proto/api/v1/node_pb";
import { OperationService } from "#proto/api/v1/operation_pb";
import { PolicyService } from "#proto/api/v1/policy_pb";
import { PreviewService } from "#proto/api/v1/preview_pb";
import { ProcessService } from "#proto/api/v1/process_pb";
import { SandboxService } from "#proto/api/v1/sandbox_pb";
import { SecretService } from "#proto/api/v1/secret_pb";
import { SnapshotService } from "#proto/api/v1/snapshot_pb";
import { StatsService } from "#proto/api/v1/stats_pb";
import { TemplateService } from "#proto/api/v1/template_pb";
import { TenantService } from "#proto/api/v1/tenant_pb";
import { UsageService } from "#proto/api/v1/usage_pb";
import { WebhookDeliveryService, WebhookService } from "#proto/api/v1/webhook_pb";
import { JoinService } from "#proto/node/v1/join_pb";
import { type HttpRoute, traceCalls } from "#service";
import { needOf } from "./auth/access.ts";
import { authenticate } from "./auth/authenticate.ts";
import { fileRoutes } from "./data/file-routes.ts";
import { processRoutes } from "./data/process-routes.ts";
import { serveTunnels } from "./data/serve-tunnels.ts";
import { explainOutage } from "./database-outage.ts";
import { joinRoutes } from "./fleet/join-routes.ts";
import { membershipRoutes } from "./fleet/membership-routes.ts";
import { eventRoutes } from "./manage/event-routes.ts";
import { lifecycleRoutes } from "./manage/lifecycle-routes.ts";
import { nodeRoutes } from "./manage/node-routes.ts";
import { operationRoutes } from "./manage/operation-routes.ts";
import { policyRoutes } from "./manage/policy-routes.ts";
import { sandboxRoutes } from "./manage/sandbox-routes.ts";
import { secretRoutes } from "./manage/secret-routes.ts";
import { snapshotRoutes } from "./manage/snapshot-routes.ts";
import { statsRoutes } from "./manage/stats-routes.ts";
import type { Parts } from "./parts.ts";
import { previewRoutes } from "./previews/preview-routes.ts";
import { servePreviews } from "./previews/serve-previews.ts";
import { auditLogRoutes } from "./subscribers/audit-log-routes.ts";
import { natsUserRoutes } from "./subscribers/nats-user-routes.ts";
import { usageRoutes } from "./subscribers/usage-routes.ts";
import { builderRoutes } from "./templates/builder-routes.ts";
import { templateRoutes } from "./templates/template-routes.ts";
import { audit } from "./tenants/audit.ts";
import { keyRoutes } from "./tenants/key-routes.ts";
import { quarantineRoutes } from "./tenants/quarantine-routes.ts";
import { tenantRoutes } from "./tenants/tenant-routes.ts";
import { deliveryRoutes } from "./webhooks/delivery-routes.ts";
import { webhookRoutes } from "./webhooks/webhook-routes.ts";

export function routes(router: ConnectRouter, parts: Parts): void {
  router
    .service(SandboxService, { ...sandboxRoutes(parts), ...lifecycleRoutes(parts) })
    .service(OperationService, operationRoutes(parts))
    .service(EventService, eventRoutes(parts))
    .service(AuditLogService, auditLogRoutes(parts))
    .service(NatsUserService, natsUserRoutes(parts))
    .service(SnapshotService, snapshotRoutes(parts))
    .service(TemplateService, templateRoutes(parts))
    .service(BuilderService, builderRoutes(parts))
    .service(SecretService, secretRoutes(parts))
    .service(PolicyService, policyRoutes(parts))
    .service(PreviewService, previewRoutes(parts))
    .service(StatsService, statsRoutes(parts))
    .service(UsageService, usageRoutes(parts))
    .service(WebhookService, webhookRoutes(parts))
    .service(WebhookDeliveryService, deliveryRoutes(parts))
    .service(KeyService, keyRoutes(parts))
    .service(TenantService, tenantRoutes(parts))
    .service(ContainmentService, {
      ...quarantineRoutes(parts),
      audit: (request, context) => audit(parts, request, context),
    })
    .service(NodeService, { ...nodeRoutes(parts), ...membershipRoutes(parts) })
    .service(JoinService, joinRoutes(parts))
    .service(FileService, fileRoutes(parts))
    .service(ProcessService, processRoutes(parts));
  for (const { method } of router.handlers) needOf(method);
}

/** Previews come first, since any path on their hosts is the guest's. */
export function httpRoutes(parts: Parts): HttpRoute[] {
  return [servePreviews(parts), serveTunnels(parts)];
}

/** They stand before every route, so a new one cannot be left without a check. */
export function createInterceptors(parts: Parts): Interceptor[] {
  return [traceCalls("api", { entry: true }), explainOutage, authenticate(parts)];
}
