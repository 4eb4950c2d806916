`include "podlink_axi_endpoint_registers.vh"

// An endpoint, a memory, and tasks in place of a CPU.
module chip (
  input  wire        clk, rst,
  output wire [74:0] tx,
  input  wire [74:0] rx,
  output wire [64:0] tx_control,
  input  wire [64:0] rx_control
);
  localparam [39:0] WINDOW = 40'h80_0000_0000;

  reg         lite_aw = 0, lite_w = 0, lite_ar = 0, aw = 0, w = 0, ar = 0;
  reg  [12:0] lite_address;
  reg  [31:0] lite_value;
  reg  [39:0] address;
  reg  [63:0] value;
  wire        lite_awready, lite_wready, lite_bvalid, lite_arready, lite_rvalid;
  wire        awready, wready, bvalid, arready, rvalid;
  wire [1:0]  bresp, rresp;
  wire [31:0] lite_rdata;
  wire [63:0] rdata;

  wire        m_awvalid, m_awready, m_wvalid, m_wready, m_wlast, m_bvalid, m_bready;
  wire        m_arvalid, m_arready, m_rvalid, m_rready, m_rlast;
  wire [39:0] m_awaddr, m_araddr;
  wire [7:0]  m_wstrb, m_arlen;
  wire [63:0] m_wdata, m_rdata;

  podlink_axi_endpoint endpoint (
    .clk(clk), .rst(rst),

    .s_axil_awvalid(lite_aw), .s_axil_awready(lite_awready), .s_axil_awaddr(lite_address),
    .s_axil_wvalid(lite_w), .s_axil_wready(lite_wready), .s_axil_wdata(lite_value),
    .s_axil_bvalid(lite_bvalid), .s_axil_bready(1'b1),
    .s_axil_arvalid(lite_ar), .s_axil_arready(lite_arready), .s_axil_araddr(lite_address),
    .s_axil_rvalid(lite_rvalid), .s_axil_rready(1'b1), .s_axil_rdata(lite_rdata),
    .s_axil_awprot(3'd0), .s_axil_arprot(3'd0), .s_axil_wstrb(4'hf),

    .s_axi_awvalid(aw), .s_axi_awready(awready), .s_axi_awaddr(address), .s_axi_awid(4'd0),
    .s_axi_awlen(8'd0), .s_axi_awsize(3'd3), .s_axi_awburst(2'd1), .s_axi_awatop(6'd0),
    .s_axi_awlock(1'b0), .s_axi_awcache(4'd3), .s_axi_awprot(3'd0),
    .s_axi_wvalid(w), .s_axi_wready(wready), .s_axi_wdata(value), .s_axi_wstrb(8'hff),
    .s_axi_wlast(1'b1), .s_axi_bvalid(bvalid), .s_axi_bready(1'b1), .s_axi_bresp(bresp),
    .s_axi_arvalid(ar), .s_axi_arready(arready), .s_axi_araddr(address), .s_axi_arid(4'd0),
    .s_axi_arlen(8'd0), .s_axi_arsize(3'd3), .s_axi_arburst(2'd1),
    .s_axi_arlock(1'b0), .s_axi_arcache(4'd3), .s_axi_arprot(3'd0),
    .s_axi_rvalid(rvalid), .s_axi_rready(1'b1), .s_axi_rdata(rdata), .s_axi_rresp(rresp),

    .m_axi_awvalid(m_awvalid), .m_axi_awready(m_awready), .m_axi_awaddr(m_awaddr),
    .m_axi_wvalid(m_wvalid), .m_axi_wready(m_wready), .m_axi_wdata(m_wdata),
    .m_axi_wstrb(m_wstrb), .m_axi_wlast(m_wlast),
    .m_axi_bvalid(m_bvalid), .m_axi_bready(m_bready), .m_axi_bid(4'd0), .m_axi_bresp(2'd0),
    .m_axi_arvalid(m_arvalid), .m_axi_arready(m_arready), .m_axi_araddr(m_araddr),
    .m_axi_arlen(m_arlen), .m_axi_rvalid(m_rvalid), .m_axi_rready(m_rready),
    .m_axi_rdata(m_rdata), .m_axi_rlast(m_rlast), .m_axi_rid(4'd0), .m_axi_rresp(2'd0),

    .m_phy_tvalid(tx[74]), .m_phy_tlast(tx[73]), .m_phy_tuser(tx[72]), .m_phy_tkeep(tx[71:64]),
    .m_phy_tdata(tx[63:0]), .m_phy_tready(1'b1),
    .s_phy_tvalid(rx[74]), .s_phy_tlast(rx[73]), .s_phy_tuser(rx[72]), .s_phy_tkeep(rx[71:64]),
    .s_phy_tdata(rx[63:0]), .phy_down(1'b0),
    .m_ctl_tvalid(tx_control[64]), .m_ctl_tdata(tx_control[63:0]), .m_ctl_tready(1'b1),
    .s_ctl_tvalid(rx_control[64]), .s_ctl_tdata(rx_control[63:0])
  );

  axi_ram memory (
    .clk(clk), .rst(rst),
    .awvalid(m_awvalid), .awready(m_awready), .awaddr(m_awaddr[11:0]),
    .wvalid(m_wvalid), .wready(m_wready), .wdata(m_wdata), .wstrb(m_wstrb), .wlast(m_wlast),
    .bvalid(m_bvalid), .bready(m_bready),
    .arvalid(m_arvalid), .arready(m_arready), .araddr(m_araddr[11:0]), .arlen(m_arlen),
    .rvalid(m_rvalid), .rready(m_rready), .rdata(m_rdata), .rlast(m_rlast)
  );

  always @(posedge clk) begin
    if (lite_aw && lite_awready) lite_aw <= 0;
    if (lite_w && lite_wready) lite_w <= 0;
    if (lite_ar && lite_arready) lite_ar <= 0;
    if (aw && awready) aw <= 0;
    if (w && wready) w <= 0;
    if (ar && arready) ar <= 0;
  end

  task set(input [12:0] register, input [31:0] to);
    begin
      @(negedge clk) {lite_aw, lite_w, lite_address, lite_value} = {2'b11, register, to};
      while (!lite_bvalid) @(negedge clk);
    end
  endtask

  task wait_for(input [12:0] register, input [31:0] wanted);
    reg found;
    for (found = 0; !found; found = lite_rdata === wanted) begin
      @(negedge clk) {lite_ar, lite_address} = {1'b1, register};
      while (!lite_rvalid) @(negedge clk);
    end
  endtask

  // The window leads to the peer's first 64 KB. The peer may use this chip's first 4 KB.
  task set_up(input [31:0] id, input [31:0] peer);
    begin
      set(`PODLINK_AXI_ENDPOINT_PORT_XPU, id);
      wait_for(`PODLINK_AXI_ENDPOINT_PORT_SOFT_RESET, 0);
      set(`PODLINK_AXI_ENDPOINT_AXI_WINDOWS_0_BASE_HI, WINDOW >> 32);
      set(`PODLINK_AXI_ENDPOINT_AXI_WINDOWS_0_PEER, peer);
      set(`PODLINK_AXI_ENDPOINT_AXI_WINDOWS_0_SIZE_BITS, 16);
      set(`PODLINK_AXI_ENDPOINT_AXI_RULES_0_LAST_LO, 32'hfff);
      set(`PODLINK_AXI_ENDPOINT_AXI_RULES_0_PEER, peer);
      set(`PODLINK_AXI_ENDPOINT_AXI_RULES_0_READ, 1);
      set(`PODLINK_AXI_ENDPOINT_AXI_RULES_0_WRITE, 1);
      wait_for(`PODLINK_AXI_ENDPOINT_PORT_UP, 1);
    end
  endtask

  task store(input [15:0] offset, input [63:0] word, output [1:0] resp);
    begin
      @(negedge clk) {aw, w, address, value} = {2'b11, WINDOW + offset, word};
      while (!bvalid) @(negedge clk);
      resp = bresp;
    end
  endtask

  task load(input [15:0] offset, output [63:0] word, output [1:0] resp);
    begin
      @(negedge clk) {ar, address} = {1'b1, WINDOW + offset};
      while (!rvalid) @(negedge clk);
      {word, resp} = {rdata, rresp};
    end
  endtask
endmodule
