import { existsSync, readdirSync, readFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { runInThisContext } from "node:vm";
import { describe, expect, test } from "vitest";
import { STREAM_FAILURES } from "../../src/core/streams/failure.ts";
import { parsePolicy } from "../../src/policy/load.ts";
import { captures, secretsOf, section } from "../support/pages.ts";
import { jobCodes, policyEntries, refusalCodes } from "../support/vocabulary.ts";

const read = (file) => readFileSync(file, "utf8");
const withoutFences = (text) => text.replace(/^ *```.*?^ *```/gms, "");

/** Without what running an example leaves behind. */
const filesIn = (folder) =>
  readdirSync(folder, { withFileTypes: true })
    .filter(({ name }) => name !== "node_modules" && !name.startsWith("."))
    .flatMap((entry) => {
      const path = join(folder, entry.name);
      return entry.isDirectory() ? filesIn(path) : [path];
    });

const FILES = [...readdirSync("."), ...filesIn("docs"), ...filesIn("examples")];
const PAGES = FILES.filter((file) => file.endsWith(".md"));

describe("the policies", () => {
  const OWN_SECRETS = { WEBHOOK_SECRET: "what signs notices", KEY_SECRET: "what signs keys" };

  function expectValid(policy, text, host) {
    // A secret's name stands for its value, unless that must be an address.
    const secrets = Object.keys(secretsOf(text)).map((name) => [
      name,
      /_(URL|ENDPOINT)$/.test(name) ? "https://example.com" : name,
    ]);
    const parsed = parsePolicy(policy, { ...OWN_SECRETS, ...Object.fromEntries(secrets) }, host);
    expect(parsed.errors).toBeUndefined();
    expect(parsed.policy.routes).not.toHaveLength(0);
  }

  const inPages = PAGES.flatMap((page) =>
    [...read(page).matchAll(/^ *```toml(.*?)\n(.*?)^ *```/gms)].map(([, note, toml], at) => ({
      page,
      number: at + 1,
      toml,
      host: note === " middleware" ? { identifies: true } : undefined,
    })),
  );

  test.each(inPages)("$page: TOML block $number is a whole, valid policy", ({ toml, host }) => {
    expectValid(toml, toml, host);
  });

  // The first argument, where it is written out: up to the brace that closes it, then the options.
  const TYPED =
    /createSluicegate(?:<.*>)?\(\s*(\{[^]*?^(?:\}(?=\);)| {2}\}(?=,\n {2}\{)))([^]*?)^```/gm;
  const inCode = PAGES.flatMap((page) =>
    [...read(page).matchAll(TYPED)].map(([, literal, rest], at) => ({
      page,
      number: at + 1,
      literal,
      host: { identifies: rest.includes("identify") },
    })),
  );

  test.each(inCode)("$page: typed policy $number is valid", ({ literal, host }) => {
    expectValid(runInThisContext(`(${literal})`), literal, host);
  });

  const inFiles = FILES.filter((file) => /^policy\.(toml|ts)$/.test(basename(file)));

  test.each(inFiles)("%s is valid", async (file) => {
    const text = read(file);
    const isTyped = file.endsWith(".ts");
    const entry = read(join(dirname(file), isTyped ? "index.ts" : "src/index.ts"));
    const host = entry.includes("frontDoor")
      ? undefined
      : { identifies: entry.includes("identify") };
    expectValid(isTyped ? (await import(resolve(file))).policy : text, text, host);
  });

  test("are found wherever they stand", () => {
    const pagesOf = (found) => found.map(({ page }) => page);
    expect(pagesOf(inPages)).toEqual(
      expect.arrayContaining(["README.md", "docs/reference/policy.md"]),
    );
    const typed = PAGES.flatMap((page) =>
      captures(read(page), /(createSluicegate)(?:<.*>)?\(\s*\{/g).map(() => page),
    );
    expect(typed).toContain("README.md");
    expect(pagesOf(inCode)).toEqual(typed);
    const examples = FILES.filter((file) => basename(file) === "wrangler.toml").map(dirname);
    expect(inFiles).toHaveLength(examples.length);
  });
});

describe("the policy reference", () => {
  const page = read("docs/reference/policy.md");
  const entries = policyEntries();
  const wordsOf = (table) =>
    entries
      .filter(({ path }) => path[0] === table && path.length > 1)
      .map(({ path, choice }) => String(choice ?? path.at(-1)));

  test.each([...new Set(entries.map(({ path }) => path[0]))])(
    "names every key and choice of %s in its section",
    (table) => {
      const own = section(page, `\`${table}\``);
      expect(own).not.toBe("");
      // Routes share their conditions with limits, and link to them.
      const [conditions] = captures(page, /^### Conditions\n(.*?)^#/gms);
      const codes = captures(withoutFences(own + conditions), /`([^`]+)`/g);
      const named = codes.flatMap((code) => code.split(/[."]/));
      expect(wordsOf(table).filter((word) => !named.includes(word))).toEqual([]);
    },
  );

  test("is checked down to the most deeply nested keys", () => {
    expect(wordsOf("routes")).toEqual(expect.arrayContaining(["ends", "in-band"]));
    expect(wordsOf("plans")).toEqual(expect.arrayContaining(["rpc", "leaky-bucket"]));
  });
});

test.each([
  ["Refusals", refusalCodes().map(({ code, status }) => `${status} | \`${code}\``)],
  ["Stream errors", Object.keys(STREAM_FAILURES).map((code) => `\`${code}\``)],
  ["Job errors", [...new Set(jobCodes())].map((code) => `\`${code}\``)],
])("%s: the reference has exactly the gateway's codes, with cause and cure", (heading, codes) => {
  const table = section(read("docs/reference/http.md"), heading);
  const rows = captures(table, /^\| ((?:\d{3} \| )?`\w+`) \| [^|]+ \| [^|]+ \|$/gm);
  expect(codes).not.toHaveLength(0);
  expect(rows.toSorted()).toEqual(codes.toSorted());
});

describe("the links", () => {
  /** As GitHub makes them of headings. It numbers those that repeat. */
  function anchorsIn(page) {
    const slugs = captures(withoutFences(read(page)), /^#+ (.*)/gm).map((heading) =>
      heading
        .toLowerCase()
        .replace(/\]\(.*?\)|[^\p{L}\p{N}_ -]/gu, "")
        .replaceAll(" ", "-"),
    );
    return slugs.map((slug, at) => {
      const earlier = slugs.slice(0, at).filter((other) => other === slug).length;
      return earlier === 0 ? slug : `${slug}-${earlier}`;
    });
  }

  const linksIn = (page) =>
    captures(withoutFences(read(page)), /\]\(([^)\s]+)\)/g).filter((link) => !/^\w+:/.test(link));

  function resolves(page, link) {
    const [path, anchor] = link.split("#");
    const target = path === "" ? page : join(dirname(page), path);
    return existsSync(target) && (anchor === undefined || anchorsIn(target).includes(anchor));
  }

  test.each(PAGES)("of %s lead to a file, and to a heading in it", (page) => {
    expect(linksIn(page).filter((link) => !resolves(page, link))).toEqual([]);
  });

  test("of the index lead to every page of the manual", () => {
    const listed = linksIn("docs/README.md").map((link) => join("docs", link.split("#")[0]));
    const manual = PAGES.filter((page) => page.startsWith("docs/") && page !== "docs/README.md");
    expect(manual.filter((page) => !listed.includes(page))).toEqual([]);
  });
});

test("every file that CONTRIBUTING.md names exists", () => {
  const paths = captures(withoutFences(read("CONTRIBUTING.md")), /`(\w[\w-]*\/[\w./-]*)`/g);
  expect(paths).toContain("src/gateway/gate.ts");
  expect(paths.filter((path) => !existsSync(path))).toEqual([]);
});
