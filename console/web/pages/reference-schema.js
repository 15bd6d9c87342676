// A schema of the OpenAPI document as a tree of fields, each level drawn when it is opened.

import { h } from "../ui/dom.js";

/** Descriptions mark code by backticks. @param {string} [text] */
export function prose(text = "") {
  return text.split("`").map((part, at) => (at % 2 ? h("code", null, part) : part));
}

/** @param {Record<string, Values>} named The document's schemas. */
export function schemaViews(named) {
  /** Follows references, merges `allOf`, and drops the null of an optional value. @param {Values} schema @returns {Values} */
  function resolve({ $ref, allOf, oneOf, ...own }) {
    const cases = oneOf?.filter((/** @type {Values} */ it) => it.type !== "null");
    const name = $ref?.split("/").pop();
    if (cases?.length > 1) return { ...own, cases };
    /** @type {Values[]} */
    const parts = [...($ref ? [named[name]] : (allOf ?? cases ?? [])).map(resolve), own];
    const merged = Object.assign({ name }, ...parts, name && { name });
    return {
      ...merged,
      properties: Object.assign({}, ...parts.map((it) => it.properties)),
      required: parts.flatMap((it) => it.required ?? []),
    };
  }

  /** @param {Values} schema @returns {string} */
  function typeText(schema) {
    const it = resolve(schema);
    if (it.enum) return it.enum.join(" | ");
    if (it.items) return `list of ${typeText(it.items)}`;
    const plain = [it.type ?? "any"]
      .flat()
      .filter((type) => type !== "null")
      .join(" or ");
    return it.cases ? "one of" : plain === "object" || !it.name ? plain : `${it.name} (${plain})`;
  }

  /** @param {Values} schema @returns {[name: string, schema: Values, isRequired: boolean][]} */
  function fieldsOf(schema) {
    const it = resolve(schema);
    if (it.items) return fieldsOf(it.items);
    if (it.cases)
      return it.cases.flatMap(fieldsOf).map((/** @type {[string, Values]} */ [name, inner]) => [name, inner, false]);
    return Object.entries(it.properties).map(([name, inner]) => [name, inner, it.required.includes(name)]);
  }

  /** @param {[name: string, schema: Values, isRequired: boolean][]} fields @returns {Child} */
  function tree(fields) {
    return (
      fields.length > 0 &&
      h(
        "ul.schema",
        null,
        fields.map(([name, schema, isRequired]) => {
          const [inner, description] = [
            fieldsOf(schema),
            schema.description ?? schema.oneOf?.find((/** @type {Values} */ it) => it.description)?.description,
          ];
          const line = [
            h("code", null, name),
            " ",
            h("small", null, typeText(schema), isRequired && ", required"),
            description && h("p", null, prose(description)),
          ];
          const details = h(
            "details",
            { ontoggle: () => details.children.length === 1 && details.append(h("div", null, tree(inner))) },
            h("summary", null, line),
          );
          return h("li", null, inner.length ? details : line);
        }),
      )
    );
  }

  return { tree, fieldsOf, typeText };
}
