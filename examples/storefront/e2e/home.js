fetch("http://127.0.0.1:3000/").then(async (response) => {
  console.log(response.status, await response.text());
  process.exitCode = response.ok ? 0 : 1;
});
