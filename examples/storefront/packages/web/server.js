import { createServer } from "node:http";
import { offer } from "./index.js";

const pages = {
  "/": offer(250),
};

createServer((request, response) => {
  response.statusCode = request.url in pages ? 200 : 404;
  response.end(pages[request.url]);
}).listen(3000, "127.0.0.1", () => console.log("listening on port 3000"));
