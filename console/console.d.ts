// The types that the console's JSDoc comments use. Those of the API come from docs/openapi.json.

import type { components, paths } from "./generated/api.js";
import type { ICONS } from "./web/ui/icons.js";

type Success<Responses> = Responses[Extract<keyof Responses, 200 | 201 | 202 | 204>];
type Json<Response> = Response extends { content: { "application/json": infer Body } } ? Body : undefined;
type Reply<R extends keyof paths, M extends Method> = paths[R][M] extends { responses: infer All }
  ? Json<Success<All>>
  : never;

declare global {
  type Schema<Name extends keyof components["schemas"]> = components["schemas"][Name];
  type Role = Schema<"Role">;
  type Terms = Schema<"CouponType">;
  type Maybe<T> = T | null | undefined;

  type Method = "get" | "put" | "post" | "patch" | "delete";
  type Route<M extends Method> = {
    [R in keyof paths]: paths[R][M] extends { responses: unknown } ? R : never;
  }[keyof paths];
  type Params = Record<string, Maybe<string | number | boolean>>;
  type CallOptions = { version?: string | number; key?: string };
  type Call<M extends Method> = <R extends Route<M>>(
    route: R,
    params?: Params,
    body?: unknown,
    options?: CallOptions,
  ) => Promise<Reply<R, M>>;
  type Pager<T> = (cursor: Maybe<string>) => Promise<{ items: T[]; next?: Maybe<string> }>;

  /** JSON whose shape a form or a document decides. */
  type Values = Record<string | number, any>;

  type IconName = keyof typeof ICONS;
  type Child = Node | string | number | false | null | undefined | Child[];
  type Attributes = Record<string, Maybe<string | number | boolean> | ((event: any) => void)>;
  type Tag<Selector> = Selector extends `${infer Name}.${string}` ? Name : Selector;
  type ElementOf<Selector> =
    Tag<Selector> extends keyof HTMLElementTagNameMap ? HTMLElementTagNameMap[Tag<Selector>] : HTMLElement;
  type PageRequest = { id: string; query: URLSearchParams; signal: AbortSignal };
  type Page = (request: PageRequest) => Child | Promise<Child>;
}
