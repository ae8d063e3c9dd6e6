<?xml version="1.0"?>
<!-- A collaborative arm with an offset wrist, upright at q = 0, for payloads up to 4 kg. -->
<robot name="arm6">
  <link name="base"/>

  <joint name="joint1" type="revolute">
    <parent link="base"/>
    <child link="shoulder"/>
    <origin xyz="0 0 0.15"/>
    <axis xyz="0 0 1"/>
    <limit lower="-3.1" upper="3.1" effort="140" velocity="3.1"/>
  </joint>
  <link name="shoulder">
    <inertial>
      <origin xyz="0 0.015 -0.01"/>
      <mass value="3.6"/>
      <inertia ixx="0.0109" iyy="0.0109" izz="0.00648" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="joint2" type="revolute">
    <parent link="shoulder"/>
    <child link="upper_arm"/>
    <origin xyz="0 0.13 0"/>
    <axis xyz="0 1 0"/>
    <limit lower="-1.0" upper="1.3" effort="140" velocity="3.1"/>
  </joint>
  <link name="upper_arm">
    <inertial>
      <origin xyz="0 0.005 0.19"/>
      <mass value="7.4"/>
      <inertia ixx="0.172" iyy="0.172" izz="0.0112" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="joint3" type="revolute">
    <parent link="upper_arm"/>
    <child link="forearm"/>
    <origin xyz="0 -0.12 0.41"/>
    <axis xyz="0 1 0"/>
    <limit lower="-0.6" upper="2.3" effort="90" velocity="3.1"/>
  </joint>
  <link name="forearm">
    <inertial>
      <origin xyz="0 0.008 0.17"/>
      <mass value="2.6"/>
      <inertia ixx="0.0431" iyy="0.0431" izz="0.00229" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="joint4" type="revolute">
    <parent link="forearm"/>
    <child link="wrist1"/>
    <origin xyz="0 0.11 0.37"/>
    <axis xyz="0 1 0"/>
    <limit lower="-2.6" upper="3.1" effort="28" velocity="3.6"/>
  </joint>
  <link name="wrist1">
    <inertial>
      <origin xyz="0 -0.006 0.012"/>
      <mass value="1.3"/>
      <inertia ixx="0.00183" iyy="0.00183" izz="0.00104" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="joint5" type="revolute">
    <parent link="wrist1"/>
    <child link="wrist2"/>
    <origin xyz="0 0 0.1"/>
    <axis xyz="0 0 1"/>
    <limit lower="-3.1" upper="3.1" effort="28" velocity="3.6"/>
  </joint>
  <link name="wrist2">
    <inertial>
      <origin xyz="0 0.014 -0.005"/>
      <mass value="1.2"/>
      <inertia ixx="0.00169" iyy="0.00096" izz="0.00169" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="joint6" type="revolute">
    <parent link="wrist2"/>
    <child link="hand"/>
    <origin xyz="0 0.09 0"/>
    <axis xyz="0 1 0"/>
    <limit lower="-3.1" upper="3.1" effort="28" velocity="3.6"/>
  </joint>
  <link name="hand">
    <inertial>
      <origin xyz="0.006 0.045 0.004"/>
      <mass value="0.8"/>
      <inertia ixx="0.000955" iyy="0.000578" izz="0.000955" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="tool_mount" type="fixed">
    <parent link="hand"/>
    <child link="tool"/>
    <origin xyz="0 0.11 0"/>
  </joint>
  <link name="tool"/>
</robot>
