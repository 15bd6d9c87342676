import assert from "node:assert/strict";
import { test } from "node:test";
import { majorUnits, minorUnits } from "../web/ui/money.js";

test("an amount is read as people type it", () => {
  for (const text of ["1299.9", " 1299,90 ", "1,299.90", "1.299,9", "1\u00a0299,90", "1'299.90", "1299.900"])
    assert.equal(minorUnits(text, 2), 129_990, text);
  const cases = [
    ["0.29", 2, 29],
    [".5", 2, 50],
    ["1 299", 2, 129_900],
    ["1.000.000", 2, 1e8],
    ["1,00,000.50", 2, 10_000_050],
    ["5,000", 0, 5000],
    ["5.00", 0, 5],
    ["1.500", 3, 1500],
  ];
  for (const [text, decimals, units] of cases) assert.equal(minorUnits(text, decimals), units, text);
});

test("what is unclear is refused by its cause", () => {
  const cases = [
    ["1,299", 2, /two ways/],
    ["12.345", 2, /two ways/],
    ["1,500", 3, /two ways/],
    ["0.125", 2, /2 decimals/],
    ["9.5", 0, /no decimals/],
    ["10000000000000.01", 2, /The most/],
  ];
  for (const text of ["-5", "1e3", "abc", ".", "1,2,3", "12 34", "1.299.90"]) cases.push([text, 2, /Enter an amount/]);
  for (const [text, decimals, cause] of cases) assert.throws(() => minorUnits(text, decimals), cause, text);
});

test("every amount survives being shown and typed", () => {
  for (let [units, seed] = [0, 1]; units <= 1e15; units = Math.ceil(units * 1.01) + (seed % 7)) {
    seed = (seed * 48_271) % 2_147_483_647;
    for (const decimals of [0, 2, 3, 4]) assert.equal(minorUnits(majorUnits(units, decimals), decimals), units);
  }
});
