// The API, drawn from the OpenAPI document that this very server gives.

import { remember } from "../app/router.js";
import { caller } from "../app/session.js";
import { fill, h } from "../ui/dom.js";
import { checkField, textField } from "../ui/fields.js";
import { filters } from "../ui/form.js";
import { words } from "../ui/format.js";
import { badge, card, heading } from "../ui/parts.js";
import { empty } from "../ui/states.js";
import { prose, schemaViews } from "./reference-schema.js";

const FIRST_SUBJECTS = ["checkout", "coupons", "coupon types", "groups"];

/** @param {Values} operation */
function curl({ method, path, requestBody }) {
  const body = requestBody ? " \\\n  --data-binary @body" : "";
  return `curl -X ${method} "$KUPON_URL${path}" \\\n  -H "Authorization: Bearer $KUPON_KEY"${body}`;
}

/** @param {Values} operation @param {ReturnType<typeof schemaViews>} views */
function explain(operation, { tree, fieldsOf, typeText }) {
  /** @param {Values} [content] */
  function body(content = {}) {
    const [kind, { schema = {} } = {}] = Object.entries(content)[0] ?? [];
    return kind && (tree(fieldsOf(schema)) || h("p.muted", null, `${kind}: ${typeText(schema)}`));
  }
  /** @type {Values[]} */
  const parameters = operation.parameters?.filter((/** @type {Values} */ it) => it.in !== "path") ?? [];
  const replies = Object.entries(operation.responses).filter(([status]) => status !== "default");
  return h(
    "div.stack",
    null,
    operation.description && h("p", null, prose(operation.description)),
    h("p.muted", null, `For keys of the role ${operation["x-roles"].join(", ")}.`),
    h("pre", null, curl(operation)),
    parameters.length > 0 && [
      h("h3", null, "Query and headers"),
      tree(parameters.map((it) => [it.name, { ...it.schema, description: it.description }, it.required])),
    ],
    operation.requestBody && [h("h3", null, "Body"), body(operation.requestBody.content)],
    h("h3", null, "Reply"),
    replies.map(([status, reply]) => h("p", null, badge("done", status), " ", prose(reply.description))),
    body(replies[0][1].content),
  );
}

/** @param {PageRequest} request */
export async function referencePage({ query }) {
  const { paths, components } = await (await fetch("../openapi.json")).json();
  const views = schemaViews(components.schemas);
  /** @type {Values[]} */
  const operations = Object.entries(paths).flatMap(([path, item]) =>
    Object.entries(item).map(([method, it]) => ({ ...it, path, method: method.toUpperCase() })),
  );
  const rank = (/** @type {Values} */ it) =>
    FIRST_SUBJECTS.includes(it.tags[0]) ? FIRST_SUBJECTS.indexOf(it.tags[0]) : FIRST_SUBJECTS.length;
  operations.sort((a, b) => rank(a) - rank(b) || a.tags[0].localeCompare(b.tags[0]));

  /** @param {Values} it */
  function entry(it) {
    const ontoggle = () => details.children.length === 1 && details.append(explain(it, views));
    const details = h(
      "details.operation",
      { ontoggle },
      h(
        "summary",
        null,
        h("b", { class: it.method }, it.method),
        h(
          "code",
          null,
          it.path.split(/(?=\/)/).map((/** @type {string} */ part) => [h("wbr"), part]),
        ),
        h("small", null, prose(it.summary ?? words(it.operationId))),
      ),
    );
    return details;
  }

  const list = h("div.stack");
  /** @param {Values} chosen */
  function show({ q, own }) {
    const text = (/** @type {Values} */ it) => [it.method, it.path, it.summary, it.tags].join(" ").toLowerCase();
    const wanted = String(q ?? "")
      .toLowerCase()
      .split(" ");
    const found = operations.filter(
      (it) => wanted.every((word) => text(it).includes(word)) && (!own || it["x-roles"].includes(caller.role)),
    );
    const subjects = Array.from(
      Map.groupBy(found, (it) => it.tags[0]),
      ([subject, its]) => card(words(subject), h("div", null, its.map(entry))),
    );
    fill(list, found.length ? subjects : card(null, empty("No route matches.")));
  }
  const chosen = { q: query.get("q"), own: false };
  show(chosen);
  return [
    heading(
      "API reference",
      "Bodies are JSON, and money is in minor units. After a 429, a 503 or a lost reply, send the same request again.",
      h("a.button", { href: "../openapi.json" }, "openapi.json"),
    ),
    filters(
      (values) => (remember({ q: values.q }), show(values)),
      textField("q", "Search", { value: chosen.q, attributes: { type: "search", placeholder: "Such as refund" } }),
      caller.role !== "admin" && checkField("own", "Only what my key may call"),
    ),
    list,
    card(
      "When a request is refused",
      h("p.muted", null, "The reply is an RFC 9457 problem."),
      views.tree(views.fieldsOf(components.schemas.Problem)),
    ),
  ];
}
