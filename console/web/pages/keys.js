import { api } from "../app/api.js";
import { refresh } from "../app/router.js";
import { caller } from "../app/session.js";
import { ROLE_NAMES } from "../app/shell.js";
import { ask, tell } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { countField, textField } from "../ui/fields.js";
import { choice } from "../ui/fieldsets.js";
import { count, date, NONE } from "../ui/format.js";
import { action, badge, card, heading, notice, twoLines } from "../ui/parts.js";
import { empty, toast } from "../ui/states.js";
import { pagedTable } from "../ui/table.js";

/** @param {Schema<"Key">} made */
function showSecret({ key }) {
  const secret = h("input.secret", {
    readonly: true,
    value: key,
    "aria-label": "The key",
    onfocus: () => secret.select(),
  });
  tell(
    "Copy the key now",
    h("p", null, "It is shown only this once. Kupon keeps just its hash."),
    secret,
    // Browsers have no clipboard on plain HTTP.
    navigator.clipboard &&
      action("Copy", () => navigator.clipboard.writeText(secret.value).then(() => toast("Copied.")), {
        class: "primary",
      }),
  );
}

function askForKey() {
  /** @param {Values} values */
  async function onSubmit(values) {
    const made = await api.post("/v1/keys", {}, { ...values, role: role.control.value });
    await refresh();
    showSecret(made);
  }
  const role = choice("Role", "support", [
    ["support", "Support: reads about shoppers", null],
    ["crm", "CRM: runs campaigns", null],
    ["seller", "Seller: its own things", textField("seller_id", "Seller id", { required: true })],
    ["storefront", "Storefront: your shop's servers", null],
    ["admin", "Admin: everything", null],
  ]);
  ask(
    "New key",
    { submit: "Make the key", onSubmit },
    textField("name", "Name", { hint: "Who or what will use it." }),
    role,
    countField("rate_limit", "Most requests a second", { hint: "On each node. Leave it empty for the default." }),
  );
}

/** @param {Schema<"Key">} key */
function askForLimit({ id, name, rate_limit }) {
  const onSubmit = (/** @type {Values} */ values) =>
    api.patch("/v1/keys/{id}", { id }, { rate_limit: values.rate_limit ?? null }).then(refresh);
  ask(
    `Limit ${name ?? id}`,
    { submit: "Save", onSubmit },
    countField("rate_limit", "Most requests a second", {
      value: rate_limit,
      hint: "On each node. Leave it empty for the default.",
    }),
  );
}

/** @param {Schema<"Key">} key */
function askToRevoke({ id, name }) {
  ask(
    `Revoke ${name ?? id}?`,
    { submit: "Revoke", isDanger: true, onSubmit: () => api.delete("/v1/keys/{id}", { id }).then(refresh) },
    h("p", null, "Whatever uses this key is refused from now on. This cannot be undone."),
    id === caller.id && notice("warn", "You are signed in with this key."),
  );
}

export async function keysPage() {
  const list = await pagedTable(
    (cursor) => api.get("/v1/keys", { cursor }),
    empty("There are no keys yet, beside the one that the node was started with."),
    [
      ["Key", (it) => twoLines([it.name ?? "Unnamed", " ", it.id === caller.id && badge("", "Yours")], it.id)],
      ["Role", (it) => twoLines(ROLE_NAMES[it.role], it.seller_id)],
      ["Limit", (it) => (it.rate_limit ? `${count(it.rate_limit)} a second` : NONE)],
      ["Made", (it) => date(it.created_at)],
      [
        "Actions",
        (it) =>
          h(
            "div.actions",
            null,
            action("Limit…", () => askForLimit(it), { class: "small" }),
            action("Revoke…", () => askToRevoke(it), { class: "small" }),
          ),
        "end",
      ],
    ],
  );
  return [
    heading(
      "Keys",
      "Give each person and each program its own, with the least role that will do.",
      action("New key", askForKey, { class: "primary" }),
    ),
    card(null, list),
  ];
}
