// How `suet_port` and `ualink_dl` meet a PHY. The `pcs_*` ports stand for a PCS on the same clock.
//   podlink gen suet_port --set width=64 -o build
//   podlink gen ualink_dl -o build

module ethernet_attachment (
  input  wire        clk, rst,
  input  wire [13:0] xpu,
  output wire        up,
  // Frames, from the destination address through the FCS. The PCS adds preamble and gap.
  output wire        pcs_tx_valid, pcs_tx_last, pcs_tx_error,
  output wire [63:0] pcs_tx_data,
  output wire [7:0]  pcs_tx_keep,
  input  wire        pcs_tx_ready,
  input  wire        pcs_rx_valid, pcs_rx_last, pcs_rx_error,
  input  wire [63:0] pcs_rx_data,
  input  wire [7:0]  pcs_rx_keep,
  // Control ordered sets of 8 bytes, which carry credits.
  output wire        pcs_tx_set_valid,
  output wire [63:0] pcs_tx_set,
  input  wire        pcs_tx_set_ready,
  input  wire        pcs_rx_set_valid,
  input  wire [63:0] pcs_rx_set,
  input  wire        pcs_aligned
);
  podlink_suet_port port (
    .clk(clk), .rst(rst), .xpu(xpu), .up(up),
    .m_phy_tvalid(pcs_tx_valid), .m_phy_tready(pcs_tx_ready), .m_phy_tdata(pcs_tx_data),
    .m_phy_tkeep(pcs_tx_keep), .m_phy_tlast(pcs_tx_last), .m_phy_tuser(pcs_tx_error),
    .s_phy_tvalid(pcs_rx_valid), .s_phy_tdata(pcs_rx_data),
    .s_phy_tkeep(pcs_rx_keep), .s_phy_tlast(pcs_rx_last), .s_phy_tuser(pcs_rx_error),
    .m_ctl_tvalid(pcs_tx_set_valid), .m_ctl_tready(pcs_tx_set_ready), .m_ctl_tdata(pcs_tx_set),
    .s_ctl_tvalid(pcs_rx_set_valid), .s_ctl_tdata(pcs_rx_set),
    .phy_down(!pcs_aligned),
    // The XPU's side, idle here. A setting of 0 selects its default.
    .s_req_tvalid(1'b0), .s_rsp_tvalid(1'b0), .m_req_tready(1'b1), .m_rsp_tready(1'b1),
    .timeout(32'd0), .retries(3'd0), .command_limit(5'd0), .s_connect_tvalid(1'b0)
  );
endmodule

module ualink_attachment (
  input  wire         clk, rst,
  output wire         up,
  // DL flits of ten beats. Each is one FEC codeword.
  output wire         pcs_tx_valid, pcs_tx_last,
  output wire [511:0] pcs_tx_data,
  input  wire         pcs_tx_ready,
  input  wire         pcs_rx_valid, pcs_rx_last, pcs_rx_uncorrectable,
  input  wire [511:0] pcs_rx_data,
  input  wire         pcs_aligned
);
  podlink_ualink_dl dl (
    .clk(clk), .rst(rst), .link_up(up),
    .m_phy_tvalid(pcs_tx_valid), .m_phy_tready(pcs_tx_ready),
    .m_phy_tdata(pcs_tx_data), .m_phy_tlast(pcs_tx_last),
    .s_phy_tvalid(pcs_rx_valid), .s_phy_tdata(pcs_rx_data),
    .s_phy_tlast(pcs_rx_last), .s_phy_tuser(pcs_rx_uncorrectable),
    .rs_fault(!pcs_aligned), .rs_control_flit(1'b0), .rs_group_start(1'b0),
    // The transaction layer's side, idle here, and the settings.
    .s_tl_tvalid(1'b0), .s_tl_tdata(512'd0), .s_tl_tuser(2'd0), .s_tl_poison(1'b0),
    .s_uart_tvalid(1'b0), .s_uart_tdata(32'd0), .m_uart_tready(1'b1),
    .hold_idle(1'b0), .contain(1'b0), .identify(1'b0), .uart_reset(1'b0),
    .inject_once(1'b0), .inject_period(16'd0), .inject_burst(4'd0),
    .settings_replay_limit(10'd0), .settings_ack_timeout(24'd0), .settings_silence_limit(16'd0),
    .settings_interleave(3'd0), .settings_rate(16'd0), .settings_tl_offline(1'b0),
    .settings_uart_online(1'b0), .settings_device_id(10'd0), .settings_device_type(2'd0),
    .settings_device_valid(1'b0), .settings_port_number(12'd0), .settings_port_valid(1'b0)
  );
endmodule

// Each in front of a PCS in loopback. Both links come up by themselves.
module loopback;
  reg          clk = 0, rst = 1;
  wire         ethernet_up, ualink_up, valid, last, error, set_valid, flit_valid, flit_last;
  wire [63:0]  data, set;
  wire [7:0]   keep;
  wire [511:0] flit;

  ethernet_attachment ethernet (
    clk, rst, 14'd0, ethernet_up, valid, last, error, data, keep, 1'b1,
    valid, last, error, data, keep, set_valid, set, 1'b1, set_valid, set, 1'b1
  );
  ualink_attachment ualink (
    clk, rst, ualink_up, flit_valid, flit_last, flit, 1'b1, flit_valid, flit_last, 1'b0, flit, 1'b1
  );

  always #5 clk = !clk;

  initial begin
    repeat (32) @(negedge clk);
    rst = 0;
    wait (ethernet_up && ualink_up) $display("PASSED");
    $finish;
  end

  initial #30000 $fatal(1, "FAILED: out of time");
endmodule
