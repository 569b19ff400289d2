import assert from "node:assert";
import test from "node:test";
import { total } from "./index.js";

test("total", () => assert.equal(total([250, 100]), "$3.50"));
