// 4 KB behind the part of AXI4 that the endpoint's manager uses: INCR bursts, with one ID.
module axi_ram (
  input  wire        clk, rst,
  input  wire        awvalid, wvalid, wlast, bready, arvalid, rready,
  input  wire [11:0] awaddr, araddr,
  input  wire [7:0]  wstrb, arlen,
  input  wire [63:0] wdata,
  output wire        awready, arready, rlast,
  output reg         wready, bvalid, rvalid,
  output wire [63:0] rdata
);
  reg [63:0] words [0:511];
  reg [8:0]  write_at, read_at;
  reg [7:0]  left;
  integer    lane;

  assign awready = !wready && !bvalid;
  assign arready = !rvalid;
  assign rdata   = words[read_at];
  assign rlast   = left == 0;

  always @(posedge clk) begin
    if (awvalid && awready) {wready, write_at} <= {1'b1, awaddr[11:3]};
    if (bvalid && bready) bvalid <= 0;
    if (wvalid && wready) begin
      for (lane = 0; lane < 8; lane = lane + 1)
        if (wstrb[lane]) words[write_at][8*lane +: 8] <= wdata[8*lane +: 8];
      {wready, bvalid, write_at} <= {!wlast, wlast, write_at + 9'd1};
    end
    if (arvalid && arready) {rvalid, left, read_at} <= {1'b1, arlen, araddr[11:3]};
    if (rvalid && rready) {rvalid, left, read_at} <= {!rlast, left - 8'd1, read_at + 9'd1};
    if (rst) {wready, bvalid, rvalid} <= 0;
  end
endmodule
