// Two chips on a cable. docs/integration.md says how to run it.
module two_chips;
  localparam [1:0] OKAY = 0, DECERR = 3;

  reg         clk = 0, rst = 1;
  wire [74:0] a_to_b, b_to_a;
  wire [64:0] a_control, b_control;
  reg  [63:0] word;
  reg  [1:0]  resp;

  chip a (clk, rst, a_to_b, b_to_a, a_control, b_control);
  chip b (clk, rst, b_to_a, a_to_b, b_control, a_control);

  always #5 clk = !clk;

  task check(input holds, input [8*48:1] what);
    if (holds === 1'b1) $display("ok: %0s", what);
    else $fatal(1, "FAILED: %0s", what);
  endtask

  initial begin
    repeat (32) @(negedge clk);
    rst = 0;
    fork
      a.set_up(0, 1);
      b.set_up(1, 0);
    join
    a.store(16'h40, 64'h0123_4567_89ab_cdef, resp);
    check(resp == OKAY && b.memory.words[8] == 64'h0123_4567_89ab_cdef, "a stores in b's memory");
    a.memory.words[1] = 64'hfeed_f00d;
    b.load(16'h8, word, resp);
    check(resp == OKAY && word == 64'hfeed_f00d, "b loads from a's memory");
    a.store(16'h1000, 0, resp);
    check(resp == DECERR, "b denies what no rule allows");
    $display("PASSED");
    $finish;
  end

  initial #200000 $fatal(1, "FAILED: out of time");
endmodule
