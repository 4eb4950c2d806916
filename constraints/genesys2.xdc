# Digilent Genesys 2, Kintex-7: the pins that `podlink build --board genesys2` uses.
# The tools derive the constraints of the PLL's outputs from the oscillator's.

# Oscillator
set_property -dict {PACKAGE_PIN AD11 IOSTANDARD LVDS} [get_ports clk_0__n]
set_property -dict {PACKAGE_PIN AD12 IOSTANDARD LVDS} [get_ports clk_0__p]
create_clock -name oscillator -period 5.000 [get_ports clk_0__p]

# Reset button
set_property -dict {PACKAGE_PIN R19 IOSTANDARD LVCMOS33} [get_ports rst_0__io]

# Serial port
set_property -dict {PACKAGE_PIN Y20 IOSTANDARD LVCMOS33} [get_ports uart_0__rx__io]
set_property -dict {PACKAGE_PIN Y23 IOSTANDARD LVCMOS33} [get_ports uart_0__tx__io]

# LEDs: passed, failed, link, alive
set_property -dict {PACKAGE_PIN T28 IOSTANDARD LVCMOS33} [get_ports led_0__io]
set_property -dict {PACKAGE_PIN V19 IOSTANDARD LVCMOS33} [get_ports led_1__io]
set_property -dict {PACKAGE_PIN U30 IOSTANDARD LVCMOS33} [get_ports led_2__io]
set_property -dict {PACKAGE_PIN U29 IOSTANDARD LVCMOS33} [get_ports led_3__io]

# These inputs go to synchronisers, and no clock takes these outputs.
set_false_path -from [get_ports {rst_0__io uart_0__rx__io}]
set_false_path -to [get_ports {uart_0__tx__io led_0__io led_1__io led_2__io led_3__io}]
