// Two SoCs on a cable. It ends when both programs have given their verdict.
module two_socs;
  reg         clk = 0, rst = 1;
  wire [74:0] frames [0:1];
  wire [64:0] control [0:1];
  wire [31:0] verdicts [0:1];
  integer     cycles = 0;

  for (genvar n = 0; n < 2; n++) begin : chip
    soc soc (
      .clk(clk), .rst(rst), .id(n[0]), .verdict(verdicts[n]),
      .tx(frames[n]), .rx(frames[1-n]), .tx_ctl(control[n]), .rx_ctl(control[1-n])
    );
  end

  always #5 clk = !clk;

  always @(posedge clk) begin
    cycles <= cycles + 1;
    rst <= cycles < 32;
    if (verdicts[0] == 'h600d && verdicts[1] == 'h600d) begin
      $display("PASSED: the cores exchanged their data in %0d cycles", cycles);
      $finish;
    end
    if (cycles == 200000) $fatal(1, "FAILED: verdicts %0h and %0h", verdicts[0], verdicts[1]);
  end
endmodule
