// Starts the real binary and a real Chromium, both on loopback, and watches every page for faults.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";
import { setTimeout } from "node:timers/promises";
import axe from "axe-core";
import { chromium } from "playwright-core";

const TARGET = join(import.meta.dirname, "../../target");
const BINARY = process.env.KUPON_BINARY ?? join(TARGET, "debug/kupon");
const ADMIN_KEY = "browser-test-key";
/** Only a test that is failing waits this long. */
const TIMEOUT = 45_000;
const QUIET_FLAGS = [
  "--disable-gpu",
  "--disable-quic",
  "--disable-background-networking",
  "--disable-component-update",
];

export const PHONE_IN_THE_DARK = { viewport: { width: 375, height: 740 }, colorScheme: "dark" };

/** Resolves to all that it has printed, once it listens. */
function greetingOf(child) {
  return new Promise((resolve, reject) => {
    let text = "";
    const take = (chunk) => /listening on \S+\s/.test((text += chunk)) && resolve(text);
    [child.stdout, child.stderr].forEach((output) => output.setEncoding("utf8").on("data", take));
    child.on("error", reject).on("exit", () => reject(new Error(`kupon ended: ${text}`)));
  });
}

/** `command` is `demo` or `serve`. All of it ends with the test file. */
export async function start(command) {
  const folder = mkdtempSync(join(tmpdir(), "kupon-browser-"));
  const child = spawn(BINARY, [command, "--listen", "127.0.0.1:0"], {
    cwd: folder,
    env: { KUPON_KEY: ADMIN_KEY },
    timeout: 900_000,
  });
  const ended = once(child, "exit");
  process.on("exit", () => child.kill());
  const greeting = await greetingOf(child);
  const url = /listening on (http:[\d./:]+\d)/.exec(greeting)[1];
  const executablePath = process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  const browser = await chromium.launch({ executablePath, args: QUIET_FLAGS });
  const faults = [];
  after(async () => {
    await browser.close();
    child.kill();
    await ended;
    rmSync(folder, { recursive: true });
    assert.deepEqual(faults, []);
  });

  async function api(method, path, body) {
    const headers = { authorization: `Bearer ${ADMIN_KEY}` };
    const response = await fetch(`${url}/v1/${path}`, {
      method,
      headers,
      body: typeof body === "object" ? JSON.stringify(body) : body,
    });
    const text = await response.text();
    assert.ok(response.ok, `${method} ${path}: ${text}`);
    return text && JSON.parse(text);
  }

  async function newPage(options = {}) {
    const context = await browser.newContext({
      viewport: { width: 1360, height: 900 },
      timezoneId: "Europe/Istanbul",
      reducedMotion: "reduce",
      baseURL: `${url}/console/`,
      ...options,
    });
    context.setDefaultTimeout(TIMEOUT);
    const page = await context.newPage();
    page.on("pageerror", (error) => faults.push(error.stack));
    // The browser logs a refused request, and a breach of the content security policy, as errors.
    page.on(
      "console",
      (message) =>
        message.type() === "error" &&
        !message.text().startsWith("Failed to load resource") &&
        faults.push(message.text()),
    );
    page.on("request", (request) => new URL(request.url()).origin === url || faults.push(`loaded ${request.url()}`));
    return page;
  }

  async function signIn(role, { seller_id = role === "seller" ? "nordic-shoes" : undefined, ...options } = {}) {
    const [page, made] = [await newPage(options), await api("POST", "keys", { role, seller_id })];
    await page.goto("");
    await page.getByLabel("API key").fill(made.key);
    await page.keyboard.press("Enter");
    await page.locator(".shell h1").waitFor();
    return Object.assign(page, { keyId: made.id });
  }

  return { api, url, greeting, newPage, signIn, adminKey: ADMIN_KEY };
}

export async function settled(page) {
  await page.waitForFunction(
    () => document.querySelector("h1") && !document.querySelector('.loading, [aria-busy="true"]'),
  );
}

export async function visit(page, path) {
  await page.evaluate(
    (hash) =>
      new Promise((resolve) =>
        location.hash === hash ? resolve() : (addEventListener("hashchange", resolve), (location.hash = hash)),
      ),
    `#/${path}`,
  );
  await settled(page);
}

/** Saves a screenshot, and checks what a person would see at once and what axe can find. */
export async function look(page, name) {
  await settled(page);
  await page.evaluate(() => scrollTo(0, 0));
  await page.screenshot({
    path: join(TARGET, "screenshots", `${name}.png`),
    fullPage: !(await page.locator("dialog").count()),
  });
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} scrolls sideways`);
  assert.doesNotMatch(await page.locator("#app").innerText(), /undefined|NaN|\[object|Invalid Date/, name);
  await page.evaluate(`window.axe || (() => { ${axe.source} })()`);
  const { violations } = await page.evaluate(() =>
    window.axe.run({ preload: false, runOnly: ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa"] }),
  );
  assert.deepEqual(
    violations.map((it) => `${name}: ${it.id}: ${it.nodes[0].html} ${it.nodes[0].failureSummary}`),
    [],
  );
}

export function press(scope, name) {
  return scope.getByRole("button", { name, exact: true }).click();
}

export function follow(scope, name) {
  return scope.getByRole("link", { name, exact: true }).first().click();
}

export function field(scope, label) {
  return scope.getByLabel(label, { exact: true });
}

export function shows(scope, text) {
  return scope.getByText(text).filter({ visible: true }).first().waitFor();
}

/** The message is tied to the field, and the field has the focus. */
export async function refusedAt(control, message) {
  await control.and(control.page().locator('[aria-invalid="true"]:focus')).waitFor();
  assert.match(
    await control
      .page()
      .locator(`#${await control.getAttribute("aria-describedby")}`)
      .innerText(),
    message,
  );
}

export async function eventually(holds) {
  for (const started = Date.now(); !(await holds()); await setTimeout(100))
    assert.ok(Date.now() - started < TIMEOUT, `never: ${holds}`);
}
