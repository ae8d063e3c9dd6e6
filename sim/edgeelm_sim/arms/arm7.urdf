<?xml version="1.0"?>
<!-- A redundant arm with an offset elbow, upright at q = 0, for payloads up to 4 kg. -->
<robot name="arm7">
  <link name="base"/>

  <joint name="joint1" type="revolute">
    <parent link="base"/>
    <child link="turret"/>
    <origin xyz="0 0 0.17"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.9" upper="2.9" effort="120" velocity="3"/>
  </joint>
  <link name="turret">
    <inertial>
      <origin xyz="0 -0.025 0.11"/>
      <mass value="3.8"/>
      <inertia ixx="0.0193" iyy="0.0193" izz="0.00803" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="joint2" type="revolute">
    <parent link="turret"/>
    <child link="shoulder"/>
    <origin xyz="0 0 0.17"/>
    <axis xyz="0 1 0"/>
    <limit lower="-1.0" upper="1.4" effort="120" velocity="3"/>
  </joint>
  <link name="shoulder">
    <inertial>
      <origin xyz="0 0.03 0.06"/>
      <mass value="3.6"/>
      <inertia ixx="0.0183" iyy="0.0183" izz="0.00761" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="joint3" type="revolute">
    <parent link="shoulder"/>
    <child link="upper_arm"/>
    <origin xyz="0 0 0.19"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.9" upper="2.9" effort="80" velocity="3"/>
  </joint>
  <link name="upper_arm">
    <inertial>
      <origin xyz="0.025 0.02 0.12"/>
      <mass value="2.8"/>
      <inertia ixx="0.0145" iyy="0.0145" izz="0.00424" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="joint4" type="revolute">
    <parent link="upper_arm"/>
    <child link="elbow"/>
    <origin xyz="0.05 0 0.19"/>
    <axis xyz="0 1 0"/>
    <limit lower="-0.4" upper="2.4" effort="80" velocity="3"/>
  </joint>
  <link name="elbow">
    <inertial>
      <origin xyz="-0.03 -0.025 0.05"/>
      <mass value="2.5"/>
      <inertia ixx="0.0102" iyy="0.0102" izz="0.00378" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="joint5" type="revolute">
    <parent link="elbow"/>
    <child link="forearm"/>
    <origin xyz="-0.05 0 0.17"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.9" upper="2.9" effort="30" velocity="3.5"/>
  </joint>
  <link name="forearm">
    <inertial>
      <origin xyz="0 0.02 0.1"/>
      <mass value="1.8"/>
      <inertia ixx="0.00885" iyy="0.00885" izz="0.00182" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="joint6" type="revolute">
    <parent link="forearm"/>
    <child link="wrist"/>
    <origin xyz="0 0 0.2"/>
    <axis xyz="0 1 0"/>
    <limit lower="-1.7" upper="2.1" effort="30" velocity="3.5"/>
  </joint>
  <link name="wrist">
    <inertial>
      <origin xyz="0 0.005 0.012"/>
      <mass value="1.5"/>
      <inertia ixx="0.00256" iyy="0.00256" izz="0.00152" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="joint7" type="revolute">
    <parent link="wrist"/>
    <child link="hand"/>
    <origin xyz="0 0 0.09"/>
    <axis xyz="0 0 1"/>
    <limit lower="-3.0" upper="3.0" effort="20" velocity="3.5"/>
  </joint>
  <link name="hand">
    <inertial>
      <origin xyz="0.007 0.004 0.045"/>
      <mass value="0.8"/>
      <inertia ixx="0.000987" iyy="0.000987" izz="0.00064" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="tool_mount" type="fixed">
    <parent link="hand"/>
    <child link="tool"/>
    <origin xyz="0 0 0.11"/>
  </joint>
  <link name="tool"/>
</robot>
