import assert from "node:assert";
import test from "node:test";
import { line } from "./index.js";

test("line", () => assert.equal(line("Tea", 250), "Tea: $2.50"));
