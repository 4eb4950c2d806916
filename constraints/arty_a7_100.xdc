# Digilent Arty A7-100T: the pins that `podlink build --board arty_a7_100` uses.
# The tools derive the constraints of the PLL's outputs from the oscillator's.

# Oscillator
set_property -dict {PACKAGE_PIN E3 IOSTANDARD LVCMOS33} [get_ports clk100_0__io]
create_clock -name oscillator -period 10.000 [get_ports clk100_0__io]

# Reset button
set_property -dict {PACKAGE_PIN C2 IOSTANDARD LVCMOS33} [get_ports rst_0__io]

# Serial port
set_property -dict {PACKAGE_PIN A9 IOSTANDARD LVCMOS33} [get_ports uart_0__rx__io]
set_property -dict {PACKAGE_PIN D10 IOSTANDARD LVCMOS33} [get_ports uart_0__tx__io]

# LEDs: passed, failed, link, alive
set_property -dict {PACKAGE_PIN H5 IOSTANDARD LVCMOS33} [get_ports led_0__io]
set_property -dict {PACKAGE_PIN J5 IOSTANDARD LVCMOS33} [get_ports led_1__io]
set_property -dict {PACKAGE_PIN T9 IOSTANDARD LVCMOS33} [get_ports led_2__io]
set_property -dict {PACKAGE_PIN T10 IOSTANDARD LVCMOS33} [get_ports led_3__io]

# These inputs go to synchronisers, and no clock takes these outputs.
set_false_path -from [get_ports {rst_0__io uart_0__rx__io}]
set_false_path -to [get_ports {uart_0__tx__io led_0__io led_1__io led_2__io led_3__io}]
