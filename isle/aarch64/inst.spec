;; What AArch64 instructions compute.

(def (has_registers_for ty) (not (is_double ty)))
(def (is_root v)
  (and (has_registers_for v.ty)
       (match v.node ((Unary op) (match op (LowHalf HighHalf false) (_ true))) (_ true))))
(def (loaded_float x) (zext 128 x))

;;;; Operands ;;;;

(def (is_arithmetic_number n) (or (ult n 0x1000) (= (& n (not (low 64 0xfff000))) 0)))

;; The bits repeat with some period, in which one run of ones begins.
(def (is_logical_number x)
  (and (ult 1 (width x))
       (or (is_power_of_two (& x (not (rotate_right x (low 8 -1)))))
           (and (= (upper_half x) (lower_half x)) (is_logical_number (lower_half x))))))

(def (is_arithmetic op) (match op (Add Sub true) (_ false)))

;; An operand is a variant with the name of the `Form` that it comes from, and registers in it.
(def (encodes op size operand)
  (and (is_reg_size size)
       (match operand
         ((Immediate n)
           (match op
             (Add Sub (is_arithmetic_number n))
             (And Orr Eor (is_logical_number (low size n)))
             (_ false)))
         ((Shifted r shift k) (and (ult k (width size)) (not (and (is_arithmetic op) (= shift Ror)))))
         ((Extended r ext from k) (and (is_arithmetic op) (!= ext None) (ule k 4))))))

(def (shifted shift x count)
  (match shift
    (Lsl (shl x (count_for x count)))
    (Lsr (lshr x (count_for x count)))
    (Asr (ashr x (count_for x count)))
    (Ror (rotate_right x count))))

(def (read size operand)
  (match operand
    ((Immediate n) (low size n))
    ((Shifted r shift k) (shifted shift (low size r) k))
    ((Extended r ext from k) (shifted Lsl (extend ext size (low from r)) k))))

;;;; Integers ;;;;

(def (alu_result op a b)
  (match op
    (Add (+ a b)) (Sub (- a b))
    (And (& a b)) (Orr (| a b)) (Eor (^ a b))
    (Bic (& a (not b))) (Orn (| a (not b))) (Eon (^ a (not b)))))

(def (swap_in_pairs x)
  (if (= (width x) 16)
      (reverse 8 x)
      (concat (swap_in_pairs (upper_half x)) (swap_in_pairs (lower_half x)))))

(def (unary_result op x)
  (match op
    (Rbit (reverse 1 x)) (Rev16 (swap_in_pairs x)) (Rev (reverse 8 x))
    (Clz (zeros_above x)) (Cls (signs_above x))))

(def (binary_result op a b)
  (match op
    (Udiv (if (= b 0) 0 (quotient Zero a b)))
    (Sdiv (if (= b 0) 0 (quotient Sign a b)))
    (Smulh (high_half Sign a b))
    (Umulh (high_half Zero a b))
    (_ (shifted op a b))))

(def (factor op size r)
  (match op
    (Madd Msub (low size r))
    (Smaddl Smsubl (sext 64 (low 32 r)))
    (Umaddl Umsubl (zext 64 (low 32 r)))))

(def (is_field ext size lsb n)
  (and (is_reg_size size) (!= ext None)
       (ult lsb (width size)) (!= n 0) (ule n (- (width size) lsb))))

;;;; Tests ;;;;

(model Flags (record (n (fresh 1)) (z (fresh 1)) (c (fresh 1)) (v (fresh 1))))

;; `result` and `carry` are those of the operation that sets the flags.
(model Test (test_of (fresh 1) (fresh 1) (fresh 64) (fresh 1)))
(def (test_of holds is_borrow result carry)
  (record (holds holds) (is_borrow is_borrow) (result result) (carry carry) (is_whole true)))
(def (plain_test holds) (test_of holds false (fresh 64) (fresh 1)))
(def (inverse t) (test_of (not t.holds) (fresh 1) t.result t.carry))
(def (is_readable t) true)
(def (answer_bits) 64)
(def (bit_of r bit) (low 1 (lshr (word r) bit)))

(def (meets cc n z c v)
  (match cc
    (Eq z) (Ne (not z)) (Hs c) (Lo (not c)) (Mi n) (Pl (not n)) (Vs v) (Vc (not v))
    (Hi (and c (not z))) (Ls (or (not c) z))
    (Ge (= n v)) (Lt (!= n v)) (Gt (and (not z) (= n v))) (Le (or z (!= n v)))))

(def (sets_flags op) (match op (Add Sub And Bic true) (_ false)))

(def (alu_test op a b cc)
  (let ((r (alu_result op a b))
        (carry (match op (Add (ult r a)) (Sub (ule b a)) (_ false)))
        (overflow (match op (Add (top (& (^ a r) (^ b r)))) (Sub (top (& (^ a b) (^ a r)))) (_ false))))
    (test_of (meets cc (top r) (= r 0) carry overflow) (= cc Lo) (zext 64 r) carry)))

;; `adcs` and `sbcs`. The second adds the complement.
(def (sum_with_carry op a b carry) (true_sum Zero a (match op (Add b) (Sub (not b))) carry))
(def (flags_with_carry op a b carry)
  (let ((sum (sum_with_carry op a b carry)) (r (low 64 sum)) (addend (match op (Add b) (Sub (not b)))))
    (record (n (top r)) (z (= r 0)) (c (slice 64 1 sum)) (v (top (& (^ a r) (^ addend r)))))))
(def (flags_test cc f) (test_of (meets cc f.n f.z f.c f.v) (= cc Lo) (fresh 64) f.c))

(def (float_test a b cc)
  (let ((less (float_less a b)))
    (test_of (meets cc less (float_equal a b) (not less) (unordered a b)) (= cc Lo) (fresh 64) (fresh 1))))

;;;; Floats ;;;;

(def (float_unary_result op size r)
  (match op
    (Fabs (magnitude (low size r)))
    (Fneg (negated (low size r)))
    (Fsqrt (fp_sqrt size (low size r)))
    (Fcvt (fp_convert (if (= (width size) 32) 64 32) (low size r)))
    (Frintn (fp_nearest size (low size r)))
    (Frintp (fp_ceil size (low size r)))
    (Frintm (fp_floor size (low size r)))
    (Frintz (fp_trunc size (low size r)))
    (Mvn (not (word r)))
    (Cnt (count_bytes (word r)))
    (Addv (add_bytes (word r)))))

(def (float_binary_result op size a b)
  (match op
    (Fmul (fp_mul size (low size a) (low size b)))
    (Fdiv (fp_div size (low size a) (low size b)))
    (Fadd (fp_add size (low size a) (low size b)))
    (Fsub (float_sub (low size a) (low size b)))
    (Fmax (float_max (low size a) (low size b)))
    (Fmin (float_min (low size a) (low size b)))
    (_ (alu_result op (word a) (word b)))))

(def (fused_result op a b c)
  (match op
    (Fmadd (float_fma a b c))
    (Fmsub (float_fma (negated a) b c))
    (Fnmadd (float_fma (negated a) b (negated c)))
    (Fnmsub (float_fma a b (negated c)))))

(def (convert_result op int float r)
  (match op
    (Fcvtzs (saturated Sign int (low float r)))
    (Fcvtzu (saturated Zero int (low float r)))
    (Scvtf (int_to_float Sign float (low int r)))
    (Ucvtf (int_to_float Zero float (low int r)))
    (FmovToInt FmovToFloat (low int r))))
